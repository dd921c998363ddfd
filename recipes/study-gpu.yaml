# study-cpu's question for a real model, on all ten domains. For `toolload ablate`, on one GPU or several.
model: Qwen/Qwen3-4B-Instruct-2507
synth_n: 8000  # each seed draws its own 2,400
synth_loads: [24, 242]  # the suite's
arms: [shuffled, easy-to-hard, hard-to-easy, adaptive]
seeds: 3
baseline: 25
steps: 150
batch_size: 16
checkpoints: 3  # where the adaptive arm plans again
learning_rate: 0.0002
validation: toolload-bench-xl-dev
suites: [toolload-bench-xl]
evaluate: final
