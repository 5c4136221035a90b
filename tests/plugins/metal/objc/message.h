/* What the driver takes from Apple's header of this name. */
#ifndef TENON_TESTS_OBJC_MESSAGE_H
#define TENON_TESTS_OBJC_MESSAGE_H

void objc_msgSend(void);

#endif
