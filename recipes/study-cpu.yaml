# Does an easy-to-hard curriculum shrink k more than shuffled training does? For `toolload ablate`, on a CPU.
model: HuggingFaceTB/SmolLM2-135M-Instruct
domains: [shop, ops]
synth_n: 2000  # each seed draws its own 300
synth_loads: [4, 42]
synth_dials: {distance: 0.5, interference: 0, ambiguity: 0, distractors: 0, requests: 1, twists: 0, pairs: false}
arms: [shuffled, easy-to-hard, hard-to-easy, adaptive]
seeds: 3
baseline: 100  # the untrained model passes no task, and so has no k
steps: 150
batch_size: 2
checkpoints: 3  # where the adaptive arm plans again
learning_rate: 0.001
lora_rank: 32
validation: toolload-mini-dev
suites: [toolload-mini-xl]
evaluate: final
max_new_tokens: 56
