#include "frontend/topics.h"

#include "frontend/builtins/builtins.h"

extern const og_builtin og_onnx_builtins[];

const og_topic og_topics[] = {
    {"Elementwise", og_elementwise_builtins},
    {"Activations", og_activation_builtins},
    {"Creation", og_creation_builtins},
    {"Views and movement", og_view_builtins},
    {"Views and movement", og_movement_builtins},
    {"Reductions", og_reduction_builtins},
    {"Sizes, checks and layouts", og_utility_builtins},
    {"Sizes, checks and layouts", og_layout_builtins},
    {"Primitives", og_primitive_builtins},
    {"Neural network layers", og_network_builtins},
    {"Gradients", og_gradient_builtins},
    {"ONNX", og_onnx_builtins},
    {0},
};
