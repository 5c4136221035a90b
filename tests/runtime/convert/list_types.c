/* list-types MODEL TYPE...: prints a line for each type, with the types of the tensors in their order. */
#include <tenon/model.h>

int main(int count, char **words) {
    for (int i = 2; i < count; i++) {
        tn_convert_options options = {.size = sizeof options, .flags = TN_CONVERT_TO_GGUF, .type = words[i]};
        tn_model *model = NULL;
        tn_error error;
        if (tn_model_convert(words[1], &options, &model, &error) != TN_OK) {
            fprintf(stderr, "%s\n", error.message);
            return 1;
        }
        tn_tensor_info tensor = {.size = sizeof tensor};
        for (uint64_t index = 0; tn_model_get_tensor(model, index, &tensor, NULL) == TN_OK; index++)
            printf("%s:%s ", tensor.name, tn_type_describe(tensor.type).name);
        printf("\n");
        tn_model_close(model);
    }
    return 0;
}
