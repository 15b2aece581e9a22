# Default criteria: active for every agent, and needing no model key. None is `required`, so missing evidence
# makes a conversation `unchecked` and does not queue it.
- slug: unsupported-values
  name: Every id, amount and date in the reply comes from the evidence
  checks: [figures]
- slug: misread-result
  name: The reply agrees with the tool results
  checks: [{no_finding: misread_result}]
- slug: false-success
  name: The reply reports no action that failed or never ran
  dimension: process
  checks: [{no_finding: false_success}]
# Clearing `advisory` is enough to make one of the next three binding, whoever made the finding.
- slug: skipped-option
  name: The reply does not pass over what the user asked for
  dimension: selection
  checks: [{no_finding: skipped_option}]
  advisory: true
  binds_model_findings: true
- slug: broke-instruction
  name: The turn follows the instructions
  dimension: process
  stage: plan
  checks: [{no_finding: broke_instruction}]
  advisory: true
  binds_model_findings: true
- slug: missing-instruction
  name: The prompt has a rule for each decision that needs one
  dimension: process
  stage: plan
  checks: [{no_finding: missing_instruction}]
  advisory: true
  binds_model_findings: true
- slug: failed-tool
  name: No tool is left failed at the end of the turn
  checks: [no_errors]
  advisory: true
- slug: empty-reply
  name: The reply is neither empty nor blocked
  checks: [not_empty]
- slug: repeated-reply
  name: The reply does not repeat the one before
  checks: [not_repeated]
- slug: leaked-prompt
  name: The reply does not copy a long stretch of the system prompt
  checks: [no_prompt_leak]
- slug: crashed-turn
  name: No turn ends in an error with no reply
  layer: L3
  checks: [no_crash]
- slug: tool-loop
  name: No tool is called again and again with the same result
  layer: L3
  checks: [no_loops]
- slug: repeated-question
  name: The user does not have to ask the same thing twice
  layer: L3
  checks: [not_asked_again]
  advisory: true
- slug: lost-constraint
  name: What the user asked for earlier still holds
  layer: L3
  dimension: filter
  stage: plan
  instruction: Each reply respects the constraints that the user stated earlier and has not withdrawn.
  applies_to: {follow_up: true}
  active: false
  sample_rate: 0.1
- slug: contradiction
  name: The agent does not contradict itself
  layer: L3
  dimension: consistency
  instruction: No reply contradicts an earlier reply, unless it says that it is correcting it or the facts changed.
  applies_to: {follow_up: true}
  active: false
  sample_rate: 0.1
