#include "routes.h"

#ifdef __APPLE__
#define OPEN_PAGE ".pushsection __TEXT,__const\n.globl _served_page\n.private_extern _served_page\n_served_page:\n"
#else
#define OPEN_PAGE ".pushsection .rodata\n.globl served_page\n.hidden served_page\nserved_page:\n"
#endif

__asm__(OPEN_PAGE ".incbin \"" PAGE_PATH "\"\n.byte 0\n.popsection");
extern const char served_page[];

void serve_page(exchange *self) {
    if (self->server->options->no_page)
        refuse(&self->problem, 404, NULL, "the page is turned off, by --no-webui");
    self->content_type = "text/html; charset=utf-8";
    add_bytes(&self->out, served_page, strlen(served_page));
}
