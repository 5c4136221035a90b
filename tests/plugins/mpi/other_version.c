#undef TN_VERSION
#define TN_VERSION "99.0.0"
/* NOLINTNEXTLINE(bugprone-suspicious-include): it is the same code under another version */
#include "plugins/mpi/greeting.c"
