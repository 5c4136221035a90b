#include "chat/formats.h"

#include "tokenizer/text.h"

#define DEEPSEEK(word) "<｜tool▁" word "｜>"
#define DEEPSEEK_MARKUP(title, prefix, section)                                                                    \
    {                                                                                                              \
        .name = (title), .signs = {"<" prefix section ">"}, .opener = "<" prefix section ">",                      \
        .start = "<" prefix section ">\n", .call = "<" prefix "invoke name=\"%n\">\n%p</" prefix "invoke>",        \
        .parameter = "<" prefix "parameter name=\"%k\" string=\"%s\">%v</" prefix "parameter>\n", .between = "\n", \
        .end = "\n</" prefix section ">"                                                                           \
    }

/* The more particular come first. */
static const tn__call_format call_formats[] = {
    {.name = "gpt-oss",
     .signs = {"<|channel|>", "<|message|>"},
     .opener = "<|channel|>commentary to=",
     .late_opener = "to=functions.",
     .call = "<|channel|>commentary to=functions.%n%x<|message|>%j",
     .filler = " <|constrain|>json",
     .variants = {"to=functions.%n%x<|message|>%j", "<|channel|>analysis to=functions.%n%x<|message|>%j"}},
    {.name = "Gemma 4",
     .signs = {"<|tool_call>call:"},
     .opener = "<|tool_call>",
     .call = "<|tool_call>call:%n%g<tool_call|>",
     .between = ""},
    {.name = "Kimi K2",
     .signs = {"<|tool_calls_section_begin|>"},
     .opener = "<|tool_calls_section_begin|>",
     .start = "<|tool_calls_section_begin|>",
     .call = "<|tool_call_begin|>functions.%n:%d<|tool_call_argument_begin|>%j<|tool_call_end|>",
     .between = "",
     .end = "<|tool_calls_section_end|>"},
    DEEPSEEK_MARKUP("DeepSeek V3.2", "｜DSML｜", "function_calls"),
    DEEPSEEK_MARKUP("DeepSeek V4", "｜DSML｜", "tool_calls"),
    DEEPSEEK_MARKUP("DeepSeek V4.1", "｜DSML｜ ", "calls"),
    {.name = "DeepSeek R1",
     .signs = {DEEPSEEK("calls▁begin"), "```json"},
     .opener = DEEPSEEK("calls▁begin"),
     .start = DEEPSEEK("calls▁begin"),
     .call = DEEPSEEK("call▁begin") "function" DEEPSEEK("sep") "%n\n```json\n%j\n```" DEEPSEEK("call▁end"),
     .between = "\n",
     .end = DEEPSEEK("calls▁end")},
    {.name = "DeepSeek V3.1",
     .signs = {DEEPSEEK("calls▁begin")},
     .opener = DEEPSEEK("calls▁begin"),
     .start = DEEPSEEK("calls▁begin"),
     .call = DEEPSEEK("call▁begin") "%n" DEEPSEEK("sep") "%j" DEEPSEEK("call▁end"),
     .between = "",
     .end = DEEPSEEK("calls▁end")},
    {.name = "Mistral Small 3.2",
     .signs = {"[TOOL_CALLS]", "[CALL_ID]"},
     .opener = "[TOOL_CALLS]",
     .call = "[TOOL_CALLS]%n[CALL_ID]%i[ARGS]%j",
     .between = "",
     .variants = {"[TOOL_CALLS]%n[ARGS]%j"}},
    {.name = "Mistral",
     .signs = {"[TOOL_CALLS]", "[ARGS]"},
     .opener = "[TOOL_CALLS]",
     .call = "[TOOL_CALLS]%n[ARGS]%j",
     .between = ""},
    {.name = "Mistral Nemo",
     .signs = {"[TOOL_CALLS]"},
     .opener = "[TOOL_CALLS]",
     .start = "[TOOL_CALLS][",
     .call = "%o",
     .between = ", ",
     .end = "]",
     .arguments_key = "arguments"},
    {.name = "LFM2",
     .signs = {"List of tools: "},
     .opener = "<|tool_call_start|>",
     .start = "<|tool_call_start|>[",
     .call = "%n(%y)",
     .between = ", ",
     .end = "]<|tool_call_end|>",
     .arguments_key = "arguments",
     .variants = {"%o"}},
    {.name = "MiniMax M2",
     .signs = {"<minimax:tool_call>", "<invoke name="},
     .opener = "<minimax:tool_call>",
     .start = "<minimax:tool_call>\n",
     .call = "<invoke name=\"%n\">\n%p</invoke>",
     .parameter = "<parameter name=\"%k\">%v</parameter>\n",
     .between = "\n",
     .end = "\n</minimax:tool_call>"},
    {.name = "Qwen3-Coder",
     .signs = {"<tool_call>", "<parameter="},
     .opener = "<tool_call>",
     .late_opener = "<function=",
     .call = "<tool_call>\n<function=%n>\n%p</function>\n</tool_call>",
     .parameter = "<parameter=%k>\n%v\n</parameter>\n",
     .between = "\n",
     .variants = {"<function=%n>\n%p</function>\n</tool_call>"}},
    {.name = "GLM 4.7",
     .signs = {"<tool_call>", "</arg_key><arg_value>"},
     .opener = "<tool_call>",
     .call = "<tool_call>%n%p</tool_call>",
     .parameter = "<arg_key>%k</arg_key><arg_value>%v</arg_value>",
     .between = ""},
    {.name = "GLM",
     .signs = {"<tool_call>", "<arg_key>"},
     .opener = "<tool_call>",
     .call = "<tool_call>%n\n%p</tool_call>",
     .parameter = "<arg_key>%k</arg_key>\n<arg_value>%v</arg_value>\n",
     .between = "\n"},
    {.name = "Hermes",
     .signs = {"<tool_call>"},
     .opener = "<tool_call>",
     .call = "<tool_call>\n%o\n</tool_call>",
     .between = "\n",
     .arguments_key = "arguments"},
    {.name = "Granite 3",
     .signs = {"<|tool_call|>", "<|start_of_role|>"},
     .opener = "<|tool_call|>",
     .start = "<|tool_call|>[",
     .call = "%o",
     .between = ", ",
     .end = "]",
     .arguments_key = "arguments"},
    {.name = "Llama 3",
     .signs = {"<|start_header_id|>ipython", "\"parameters\": "},
     .call = "%o",
     .arguments_key = "parameters",
     .variants = {"<|python_tag|>%o", "<|python_tag|>%n.call(%y)"}},
    {.name = "JSON", .call = "%o", .between = "\n", .arguments_key = "arguments", .variants = {"```json\n%o\n```"}},
};

const tn__call_format *const tn__plain_calls = &call_formats[TN__COUNT(call_formats) - 1];

static const tn__thought_format thought_formats[] = {
    {.open = "<|channel|>analysis<|message|>",
     .close = "<|end|>",
     .next = "<|start|>assistant",
     .answer = "<|channel|>final<|message|>",
     .dropped = {"<|start|>assistant", "<|end|>", "<|channel|>final<|message|>", "<|channel|>commentary<|message|>",
                 "<|channel|>final <|constrain|>%x<|message|>"}},
    {.open = "<|channel>thought", .close = "<channel|>"},
    {.open = "[THINK]", .close = "[/THINK]"},
    {.open = "<seed:think>", .close = "</seed:think>"},
    {.open = "<think>", .close = "</think>"},
};

static bool holds(const char *text, const char *part) {
    return text && strstr(text, part);
}

const tn__call_format *tn__find_call_format(const char *source, const char *sample) {
    const tn__call_format *format = call_formats;
    for (; format != tn__plain_calls; format++) {
        bool all = true;
        for (size_t i = 0; i < TN__COUNT(format->signs) && format->signs[i]; i++)
            all &= holds(source, format->signs[i]) || holds(sample, format->signs[i]);
        if (all)
            break;
    }
    return format;
}

const tn__thought_format *tn__find_thought_format(const char *source, bool *named) {
    const tn__thought_format *format = thought_formats;
    while (!(*named = holds(source, format->open) || (!format->next && holds(source, format->close))) &&
           format != &thought_formats[TN__COUNT(thought_formats) - 1])
        format++;
    return format;
}

bool tn__call_format_holds(const tn__call_format *format, const char *spelling) {
    bool found = holds(format->start, spelling) || holds(format->call, spelling) || holds(format->end, spelling) ||
                 holds(format->parameter, spelling) || holds(format->filler, spelling) ||
                 (holds(format->call, "%g") && holds(TN__GEMMA_QUOTE, spelling));
    for (size_t i = 0; i < TN__COUNT(format->variants); i++)
        found |= holds(format->variants[i], spelling);
    return found;
}

bool tn__thought_format_holds(const tn__thought_format *format, const char *spelling) {
    bool found = holds(format->open, spelling) || holds(format->close, spelling);
    for (size_t i = 0; i < TN__COUNT(format->dropped); i++)
        found |= holds(format->dropped[i], spelling);
    return found;
}
