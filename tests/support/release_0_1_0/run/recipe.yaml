seed: 0
learning_rate: 0.001
warmup: 0.05
final_learning_rate: 0.5
lora_rank: 1
lora_alpha: 32
precision: auto
quantization: null
row_tokens: null
activation_checkpointing: null
report_to: []
model: tiny-random
data:
- logs.jsonl
tools: null
skip_invalid: false
train_on_failed: false
domains:
- shop
- ops
hold_out: []
synth_n: 32
synth_loads:
- 4.0
- 40.0
synth_dials:
  calls: null
  distance: null
  interference: null
  ambiguity: null
  distractors: 0
  requests: 3
  twists: 0.12
  pairs: false
data_seed: null
baseline: null
schedule: easy-to-hard
steps: 2
batch_size: 2
checkpoints: 1
evaluate: all
suites:
- logs
limit: null
logs_share: 0.3
validation: null
validation_share: 0.1
max_new_tokens: 4
likelihood: true
