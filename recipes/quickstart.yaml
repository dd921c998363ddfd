# A small real model that learns two simulated domains on a laptop's CPU.
model: HuggingFaceTB/SmolLM2-135M-Instruct
domains: [shop, ops]
synth_n: 400
synth_loads: [4, 42]
synth_dials: {distance: 0.5, interference: 0, ambiguity: 0, distractors: 0, requests: 1, twists: 0, pairs: false}
batch_size: 2
checkpoints: [130, 165, 200]  # earlier ones pass too few tasks to give a k
learning_rate: 0.001
final_learning_rate: 0.2
lora_rank: 32
max_new_tokens: 56
likelihood: false  # it would add about two minutes
