/* The runtime and Foundation. Objects are never freed, so that a stale one is told from a live one. */
#include "objects.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static id newest;

static _Thread_local struct {
    id objects[256];
    size_t count, depth;
} pools;

/* Before the log is closed. */
__attribute__((destructor)) static void find_leaks(void) {
    for (id each = newest; each; each = each->older)
        require(each->references == 0, each->kind->name, "is leaked");
    REQUIRE(pools.depth == 0);
}

static void insist(bool holds, const char *name, const char *rule) {
    require(holds, name, rule);
    if (!holds) {
        fprintf(stderr, "%s: %s\n", name, rule);
        fflush(NULL);
        abort();
    }
}

id create(const kind *of, int device) {
    id self = calloc(1, sizeof *self);
    insist(self && (self->state = calloc(1, of->state_size + 1)), of->name, "has no memory");
    self->kind = of, self->device = device;
    self->references = 1;
    pthread_mutex_lock(&lock);
    self->older = newest;
    newest = self;
    pthread_mutex_unlock(&lock);
    return self;
}

void *state_of(id self, const kind *expected) {
    insist(self && self->kind == expected && self->references > 0, expected->name, "is nil, released or no such");
    return self->state;
}

void release(id self) {
    state_of(self, self->kind);
    if (--self->references)
        return;
    if (self->kind->finish)
        self->kind->finish(self);
    while (self->kept_count)
        release(self->kept[--self->kept_count]);
    free(self->kept);
    free(self->state);
}

id keep(id self, id other) {
    /* NOLINTNEXTLINE(bugprone-suspicious-realloc-usage): failing ends the process */
    insist((self->kept = realloc(self->kept, (self->kept_count + 1) * sizeof(id))), "keep", "has no memory");
    other->references++;
    return self->kept[self->kept_count++] = other;
}

id autorelease(id self) {
    insist(pools.count < sizeof pools.objects / sizeof(id), "the pool", "only grows");
    return pools.objects[pools.count++] = self;
}

void *objc_autoreleasePoolPush(void) {
    pools.depth++;
    return &pools.objects[pools.count];
}

void objc_autoreleasePoolPop(void *pool) {
    insist(pools.depth-- > 0, "the pool", "was not pushed");
    while (&pools.objects[pools.count] > (id *)pool)
        release(pools.objects[--pools.count]);
}

static id object_new(id self, SEL selector) {
    REQUIRE(self->is_class);
    return CALL("%s", self->kind->name) ? nil : create(self->kind, NO_DEVICE);
}

static id object_retain(id self, SEL selector) {
    (void)selector;
    self->references++;
    return self;
}

static void object_release(id self, SEL selector) {
    (void)selector;
    release(self);
}

static const method *find(const method *methods, SEL selector) {
    while (methods->selector && strcmp(methods->selector, (const char *)selector) != 0)
        methods++;
    return methods->selector ? methods : NULL;
}

__attribute__((used, visibility("hidden"))) void (*look_up(id self, SEL selector))(void) {
    static const method common[] = {METHOD(create, "new", object_new),
                                    METHOD(retain, "retain", object_retain),
                                    METHOD(release, "release", object_release),
                                    {0}};
    state_of(self, self->kind);
    require(pools.depth > 0, (const char *)selector, "is sent outside any pool");
    const method *found = find(self->kind->methods, selector);
    found = found ? found : find(common, selector);
    insist(found, (const char *)selector, "is not known to its receiver");
    return found->function;
}

/* Like Apple's, it jumps to the method with the arguments as they lie. No message has a float among them. */
__asm__(".pushsection .text\n.globl objc_msgSend\n.type objc_msgSend, %function\nobjc_msgSend:\n"
#if defined(__x86_64__)
        "test %rdi, %rdi; jz 1f\n"
        "push %rdi; push %rsi; push %rdx; push %rcx; push %r8; push %r9; push %rax\n"
        "call look_up\n"
        "pop %r9; pop %r9; pop %r8; pop %rcx; pop %rdx; pop %rsi; pop %rdi\n"
        "jmp *%rax\n"
        "1: xor %eax, %eax; xorps %xmm0, %xmm0; ret\n"
#else
        "cbz x0, 1f\n"
        "stp x0, x1, [sp, -80]!; stp x2, x3, [sp, 16]; stp x4, x5, [sp, 32]; stp x6, x7, [sp, 48]\n"
        "str x30, [sp, 64]; bl look_up; mov x16, x0; ldr x30, [sp, 64]\n"
        "ldp x2, x3, [sp, 16]; ldp x4, x5, [sp, 32]; ldp x6, x7, [sp, 48]; ldp x0, x1, [sp], 80\n"
        "br x16\n"
        "1: movi d0, 0; ret\n"
#endif
        ".popsection");

/* The driver's names are literals, and plugins are never unmapped. */
SEL sel_registerName(const char *name) {
    return (SEL)name;
}

static void string_finish(id self) {
    free(*(char **)self->state);
}

id make_string(const char *text) {
    id self = create(&string_kind, NO_DEVICE);
    *(char **)self->state = strdup(text);
    return autorelease(self);
}

static id string_with(id self, SEL selector, const char *text) {
    REQUIRE(self->is_class);
    return CALL("%zu", strlen(text)) ? nil : make_string(text);
}

static const char *string_utf8(id self, SEL selector) {
    (void)selector;
    return *(char **)self->state;
}

const kind string_kind = {
    "NSString",
    METHODS(METHOD(string_with, "stringWithUTF8String:", string_with), METHOD(utf8, "UTF8String", string_utf8)),
    sizeof(char *), string_finish};

static unsigned long array_count(id self, SEL selector) {
    (void)selector;
    return self->kept_count;
}

static id array_object(id self, SEL selector, unsigned long index) {
    insist(index < self->kept_count, (const char *)selector, "is past the end");
    return self->kept[index];
}

const kind array_kind = {
    "NSArray", METHODS(METHOD(count, "count", array_count), METHOD(object_at, "objectAtIndex:", array_object)), 0,
    NULL};

id fail(id *error, int code, const char *words) {
    *error = autorelease(create(&error_kind, NO_DEVICE));
    *(long *)(*error)->state = code;
    keep(*error, make_string(words));
    return nil;
}

static long error_code(id self, SEL selector) {
    (void)selector;
    return *(long *)self->state;
}

static id error_words(id self, SEL selector) {
    (void)selector;
    return self->kept[0];
}

const kind error_kind = {
    "NSError", METHODS(METHOD(code, "code", error_code), METHOD(description, "localizedDescription", error_words)),
    sizeof(long), NULL};

static id process_info(id self, SEL selector) {
    (void)selector;
    REQUIRE(self->is_class);
    return autorelease(create(self->kind, NO_DEVICE));
}

static id process_version(id self, SEL selector) {
    (void)selector;
    REQUIRE(!self->is_class);
    char text[64];
    snprintf(text, sizeof text, "Version %d.0 (Build 1A1)", version());
    return make_string(text);
}

static const kind process_kind = {"NSProcessInfo",
                                  METHODS(METHOD(process_info, "processInfo", process_info),
                                          METHOD(system_version, "operatingSystemVersionString", process_version)),
                                  0, NULL};

Class objc_getClass(const char *name) {
#define CLASS_OF(of)                                                                                               \
    { .kind = &(of), .is_class = true, .references = 1, .device = NO_DEVICE }
    static struct objc_object classes[] = {CLASS_OF(string_kind), CLASS_OF(process_kind), CLASS_OF(options_kind),
                                           CLASS_OF(constants_kind), CLASS_OF(descriptor_kind)};
    for (size_t i = 0; i < sizeof classes / sizeof *classes; i++)
        if (strcmp(classes[i].kind->name, name) == 0)
            return (Class)&classes[i];
    insist(false, name, "is no class");
    return NULL;
}
