/* Runs the groups of a kernel one by one, and a group's threads by turns, each until it has to wait. For x86-64. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_THREADS = 256, TEAM = 32, STACK_WORDS = 1 << 13, SAVED_REGISTERS = 6 };

typedef struct meeting {
    uint32_t arrived, passed;
} meeting;

uint32_t function_constants[64];

static void *const *buffers;
static uint32_t group, thread_count, current, idle_turns, running;
static meeting whole, teams[MOST_THREADS / TEAM];
static uint32_t offered[2][MOST_THREADS];
/* The extra words keep the stacks out of each other's cache sets. */
static _Alignas(16) uintptr_t stacks[MOST_THREADS][STACK_WORDS + 72];
static uintptr_t *tops[MOST_THREADS], *host;

void run_thread(void *const *bound, uint32_t group_index, uint32_t thread_index);
void change_stack(uintptr_t **from, uintptr_t *const *to);
__asm__(".text\nchange_stack: push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov (%rsi), %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret");

/* It ends the process if all wait for each other, as they do when some pass a barrier by. */
static void give_way(void) {
    uint32_t own = current;
    if (++idle_turns > 2 * thread_count)
        abort();
    current = own + 1 < thread_count ? own + 1 : 0;
    change_stack(&tops[own], &tops[current]);
}

static void meet(meeting *place, uint32_t count) {
    uint32_t seen = place->passed;
    idle_turns = 0;
    if (++place->arrived == count)
        place->arrived = 0, place->passed++;
    while (place->passed == seen)
        give_way();
}

void await_group(void) {
    meet(&whole, thread_count);
}

uint32_t exchange_in_team(uint32_t bits, uint32_t distance) {
    uint32_t own = current, *offers = offered[teams[own / TEAM].passed % 2];
    offers[own] = bits;
    meet(&teams[own / TEAM], TEAM);
    return offers[own ^ distance];
}

static void live(void) {
    run_thread(buffers, group, current);
    idle_turns = 0;
    if (--running == 0)
        change_stack(&tops[current], &host);
    for (;;)
        give_way();
}

__attribute__((visibility("default"))) void run_kernel(const uint32_t *constants, void *const *bound,
                                                       uint32_t group_count, uint32_t threads) {
    memcpy(function_constants, constants, sizeof function_constants);
    buffers = bound, thread_count = threads;
    for (group = 0; group < group_count; group++) {
        for (uint32_t i = 0; i < threads; i++) {
            stacks[i][STACK_WORDS - 2] = (uintptr_t)live;
            tops[i] = &stacks[i][STACK_WORDS - 2 - SAVED_REGISTERS];
        }
        running = threads, current = 0;
        change_stack(&host, &tops[0]);
    }
}
