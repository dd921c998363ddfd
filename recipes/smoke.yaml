# The whole job in seconds, offline, on a tiny model with random weights. It learns nothing.
model: tiny-random
domains: [shop, ops]
synth_n: 32
synth_loads: [4, 40]
synth_dials: {distractors: 0, pairs: false}
steps: 4
batch_size: 4
checkpoints: 2
learning_rate: 0.001
max_new_tokens: 16
