/* The subcommands, in the order that the help, the man pages and the completions list them. */
#ifndef TENON_TOOLS_COMMANDS_H
#define TENON_TOOLS_COMMANDS_H

#include "options.h"

/* X(name, bit, usage, summary). NAME_command() does the work. */
#define COMMANDS(X)                                                                                                \
    X(run, RUN, "-m MODEL [-p TEXT | -f FILE]", "Answer a prompt, or chat")                                        \
    X(serve, SERVE, "-m MODEL", "Serve a model over HTTP")                                                         \
    X(embed, EMBED, "-m MODEL (-p TEXT | -f FILE)", "Turn each line of a text into a vector")                      \
    X(pull, PULL, "OWNER/REPO[:QUANT]", "Download a model from Hugging Face, and print its path")                  \
    X(convert, CONVERT, "SOURCE DESTINATION --type TYPE", "Write a model as a GGUF, quantised or not")             \
    X(devices, DEVICES, "", "List the devices, and the verdict on each plugin")                                    \
    X(check, CHECK, "[PLUGIN]", "Compare devices with the reference, and check the rules of the ABI")              \
    X(plan, PLAN, "(-m MODEL | --shape NAME)", "Show where a model would run, and why, without loading it")        \
    X(inspect, INSPECT, "-m MODEL", "Show a model's metadata and tensors")                                         \
    X(tokenize, TOKENIZE, "-m MODEL (-p TEXT | -f FILE)", "Turn text into token ids")                              \
    X(template, TEMPLATE, "(-m MODEL | --chat-template-file FILE) -f REQUEST",                                     \
      "Show the prompt that a chat request becomes")                                                               \
    X(perplexity, PERPLEXITY, "-m MODEL -f FILE", "Measure how well a model predicts a text")                      \
    X(bench, BENCH, "(-m MODEL | --shape NAME)", "Measure speed, beside the limits of the hardware")

#endif
