# A small tool-calling model, for a small GPU or a CPU. Add `--data FILE suites=logs` to train on your own logs.
model: ibm-granite/granite-4.0-350m
domains: [shop, ops]  # those of toolload-mini
synth_n: 1600
synth_loads: [4, 60]
batch_size: 8
checkpoints: 3
learning_rate: 0.0003
suites: [toolload-mini]
