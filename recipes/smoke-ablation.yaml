# Two arms and two seeds of `smoke`, offline. It learns nothing, and two seeds give no verdict.
model: tiny-random
domains: [shop, ops]
synth_n: 16
synth_loads: [4, 40]
synth_dials: {distractors: 0, pairs: false}
arms: [easy-to-hard, shuffled]
seeds: 2
batch_size: 4
checkpoints: 2
evaluate: final
learning_rate: 0.001
max_new_tokens: 8
likelihood: false
