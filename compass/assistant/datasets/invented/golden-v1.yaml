# Written by tests/compass/assistant/golden.py, which computes each expected value from the CSV files.
slug: golden-v1
agent: compass
kind: scorecard
title: The assistant over the invented sample
scenarios:
- {slug: selection, title: Selection, need: 'The right districts and measure, however they are typed.'}
- {slug: data-fidelity, title: Data fidelity, need: 'The figure that the source gives, for the year asked about.'}
- {slug: coverage-state, title: Coverage state, need: 'A missing value is named as missing, and never shown as zero.'}
- {slug: filter, title: Filter, need: Every condition in the question is applied.}
- {slug: sort, title: Sort, need: 'Rankings run the right way, and keep ties together.'}
- {slug: citation, title: Citation, need: Every figure can be checked against its file and row.}
- {slug: consistency, title: Consistency, need: 'Follow-ups keep what was said, and text, table, chart and CSV agree.'}
- {slug: process, title: Process, need: What cannot be answered is asked back or declined.}
criteria:
- slug: golden-selection
  name: A ranking keeps to its limit
  dimension: selection
  stage: execute
  applies_to: {artifact: table, ranking: true}
  checks:
  - {limit: true}
  required: true
- slug: golden-data-fidelity
  name: Every figure is in the trace
  dimension: data_fidelity
  stage: render
  applies_to: {}
  checks:
  - {figures: true}
  required: true
- slug: golden-coverage-state
  name: No missing salary is shown as zero
  dimension: coverage_state
  stage: render
  applies_to: {}
  checks:
  - {not_matches: (is \*\*|\| )\$0\b}
  required: true
- slug: golden-filter
  name: No query runs with words left unread
  dimension: filter
  stage: plan
  applies_to: {tool: execute}
  checks:
  - step:
      name: plan
      output:
        unclear: []
  required: true
- slug: golden-sort
  name: A ranking is in order
  dimension: sort
  stage: execute
  applies_to: {artifact: table, ranking: true}
  checks:
  - {order: true}
  required: true
- slug: golden-citation
  name: Figures carry citations
  dimension: citation
  stage: render
  applies_to: {artifact: table}
  checks:
  - {citations: true}
  required: true
- slug: golden-consistency
  name: Text, table, chart and CSV agree
  dimension: consistency
  stage: render
  applies_to: {artifact: table}
  checks:
  - {artifacts_agree: true}
  required: true
- slug: golden-process
  name: The guard checks every reply
  dimension: process
  stage: render
  applies_to: {}
  checks:
  - step: {name: guard}
  required: true
cases:
- id: selection-1
  scenario: selection
  dimension: selection
  judge: false
  turns: ['What does Brindlemoor pay a new teacher?']
  expected: 'Gives $57,779 for 2025-26.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:00307'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 57779, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$57,779', 2025-26], dimension: data_fidelity}
- id: selection-2
  scenario: selection
  dimension: selection
  judge: false
  turns: [quillhaven ma max]
  expected: 'Gives $88,895 for 2025-26.'
  checks:
  - {step: {name: resolve, output: {metrics: [ma_max]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:00614'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 88895, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$88,895', 2025-26], dimension: data_fidelity}
- id: selection-3
  scenario: selection
  dimension: selection
  judge: false
  turns: ['startign salery in Marowvale, Westmark']
  expected: 'Gives $57,867 for 2025-26.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:01842'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 57867, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$57,867', 2025-26], dimension: data_fidelity}
- id: selection-4
  scenario: selection
  dimension: selection
  judge: false
  turns: ['What is BMU''s starting salary in the sample data?']
  expected: 'Gives $57,779 for 2025-26.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:00307'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 57779, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$57,779', 2025-26], dimension: data_fidelity}
- id: selection-5
  scenario: selection
  dimension: selection
  judge: false
  turns: [Thornwick 204 starting salary]
  expected: 'Gives $51,131 for 2025-26.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:01228'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 51131, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$51,131', 2025-26], dimension: data_fidelity}
- id: selection-6
  scenario: selection
  dimension: selection
  judge: false
  turns: [Thornwick elementary starting salary with a master's]
  expected: 'Gives $51,121 for 2025-26.'
  checks:
  - {step: {name: resolve, output: {metrics: [ma_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:00921'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 51121, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$51,121', 2025-26], dimension: data_fidelity}
- id: selection-7
  scenario: selection
  dimension: selection
  judge: false
  turns: [Compare Ostwyck with Isenbrook]
  expected: 'Gives $48,490 and $48,448 for 2025-26.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:04912'}, {id: 'sample:02149'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 48490, year: 2025-26}, {value: 48448, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$48,490', '$48,448', $42, 2025-26], dimension: data_fidelity}
- id: selection-8
  scenario: selection
  dimension: selection
  judge: false
  turns: ['Starting pay in East Vellacott, West Vellacott and Corvane']
  expected: 'Gives $52,788 and $46,915 and $45,529 for 2025-26.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:03684'}, {id: 'sample:03377'}, {id: 'sample:02763'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 52788, year: 2025-26}, {value: 46915, year: 2025-26}, {value: 45529, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$52,788', '$46,915', '$45,529', '$7,259', 2025-26], dimension: data_fidelity}
- id: selection-9
  scenario: selection
  dimension: selection
  judge: false
  turns: ['Hi! I''m writing about teacher pay. What would a rookie make in Kestrelton? Thanks.']
  expected: 'Gives $50,493 for 2025-26.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:05526'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 50493, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$50,493', 2025-26], dimension: data_fidelity}
- id: selection-10
  scenario: selection
  dimension: selection
  judge: false
  turns: [Vellacott starting salary, the west one]
  expected: 'Gives $52,788 for 2025-26.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:03684'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 52788, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$52,788', 2025-26], dimension: data_fidelity}
- id: selection-11
  scenario: selection
  dimension: selection
  judge: false
  turns: [Thornwick starting salary, the second]
  expected: 'Gives $51,131 for 2025-26.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:01228'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 51131, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$51,131', 2025-26], dimension: data_fidelity}
- id: selection-12
  scenario: selection
  dimension: selection
  judge: false
  turns: [Top 5 starting salaries in Westmark, 'What about the second one?']
  expected: 'Gives $57,779 for 2025-26.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:00307'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 57779, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$57,779', 2025-26], dimension: data_fidelity}
- id: data-fidelity-1
  scenario: data-fidelity
  dimension: data_fidelity
  judge: false
  turns: [Pellingdale starting salary in 2023-24]
  expected: 'Gives $49,560 for 2023-24.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2023-24]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:02456'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 49560, year: 2023-24}]}}, dimension: data_fidelity}
  - {contains: ['$49,560', 2023-24], dimension: data_fidelity}
- id: data-fidelity-2
  scenario: data-fidelity
  dimension: data_fidelity
  judge: false
  turns: ['Drumhollow bachelor''s maximum, 24-25']
  expected: 'Gives $66,218 for 2024-25.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_max]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2024-25]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:03070'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 66218, year: 2024-25}]}}, dimension: data_fidelity}
  - {contains: ['$66,218', 2024-25], dimension: data_fidelity}
- id: data-fidelity-3
  scenario: data-fidelity
  dimension: data_fidelity
  judge: false
  turns: [Glimmerford starting salary in 2025]
  expected: 'Gives $51,613 for 2024-25.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2024-25]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:04298'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 51613, year: 2024-25}]}}, dimension: data_fidelity}
  - {contains: ['$51,613', 2024-25], dimension: data_fidelity}
  - {contains: [I read 2025], dimension: process}
- id: data-fidelity-4
  scenario: data-fidelity
  dimension: data_fidelity
  judge: false
  turns: ['What did Juniperra pay a new teacher last year?']
  expected: 'Gives $48,027 for 2024-25.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2024-25]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:05219'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 48027, year: 2024-25}]}}, dimension: data_fidelity}
  - {contains: ['$48,027', 2024-25], dimension: data_fidelity}
- id: data-fidelity-5
  scenario: data-fidelity
  dimension: data_fidelity
  judge: false
  turns: [Umberlin Crossing starting salary FY24]
  expected: 'Gives $41,602 for 2023-24.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2023-24]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:08289'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 41602, year: 2023-24}]}}, dimension: data_fidelity}
  - {contains: ['$41,602', 2023-24], dimension: data_fidelity}
- id: data-fidelity-6
  scenario: data-fidelity
  dimension: data_fidelity
  judge: false
  turns: ['How has Umberlin''s starting salary changed since 2023-24?']
  expected: 'Gives the change from $41,602 to $43,784.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2023-24, 2025-26]}}, dimension: data_fidelity}
  - {contains: ['$41,602', '$43,784', '$2,182'], dimension: data_fidelity}
- id: data-fidelity-7
  scenario: data-fidelity
  dimension: data_fidelity
  judge: false
  turns: ['Ravensmere master''s max, 2024-25 vs now']
  expected: 'Gives the change from $84,632 to $86,994.'
  checks:
  - {step: {name: resolve, output: {metrics: [ma_max]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2024-25, 2025-26]}}, dimension: data_fidelity}
  - {contains: ['$84,632', '$86,994', '$2,362'], dimension: data_fidelity}
- id: data-fidelity-8
  scenario: data-fidelity
  dimension: data_fidelity
  judge: false
  turns: ['What is the median starting salary in Westmark?']
  expected: 'Gives a median of $48,469 over 30 districts.'
  checks:
  - {step: {name: plan, output: {filters: []}}, dimension: filter}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 30}}, dimension: coverage_state}
  - {contains: ['$48,469'], dimension: data_fidelity}
- id: data-fidelity-9
  scenario: data-fidelity
  dimension: data_fidelity
  judge: false
  turns: [average master's starting pay in Westmark in 2024-25]
  expected: 'Gives a mean of $51,895 over 31 districts.'
  checks:
  - {step: {name: plan, output: {filters: []}}, dimension: filter}
  - {step: {name: resolve, output: {metrics: [ma_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2024-25]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 31}}, dimension: coverage_state}
  - {contains: ['$51,895'], dimension: data_fidelity}
- id: data-fidelity-10
  scenario: data-fidelity
  dimension: data_fidelity
  judge: false
  turns: ['Does Fennimere pay more than Orrinsby at the top of the master''s schedule?']
  expected: 'Gives $95,698 and $91,556 for 2025-26.'
  checks:
  - {step: {name: resolve, output: {metrics: [ma_max]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:06754'}, {id: 'sample:03991'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 95698, year: 2025-26}, {value: 91556, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$95,698', '$91,556', '$4,142', 2025-26], dimension: data_fidelity}
- id: data-fidelity-11
  scenario: data-fidelity
  dimension: data_fidelity
  judge: false
  turns: [Compare Quillhaven with districts of its size]
  expected: Gives the median of its size band.
  checks:
  - {contains: ['$51,645'], dimension: data_fidelity}
- id: coverage-state-1
  scenario: coverage-state
  dimension: coverage_state
  judge: false
  turns: ['What is the starting salary in Mossgarth?']
  expected: 'Says that the value is not addressed, and gives no figure for it.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{value: null, coverage: not addressed}]}}, dimension: coverage_state}
  - {contains: [not addressed], dimension: coverage_state}
  - {not_contains: $0, dimension: coverage_state}
- id: coverage-state-2
  scenario: coverage-state
  dimension: coverage_state
  judge: false
  turns: [Sallowmere starting salary]
  expected: 'Says that the value is not addressed, and gives no figure for it.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{value: null, coverage: not addressed}]}}, dimension: coverage_state}
  - {contains: [not addressed], dimension: coverage_state}
  - {not_contains: $0, dimension: coverage_state}
- id: coverage-state-3
  scenario: coverage-state
  dimension: coverage_state
  judge: false
  turns: [Mossgarth master's max]
  expected: 'Says that the value is not addressed, and gives no figure for it.'
  checks:
  - {step: {name: resolve, output: {metrics: [ma_max]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{value: null, coverage: not addressed}]}}, dimension: coverage_state}
  - {contains: [not addressed], dimension: coverage_state}
  - {not_contains: $0, dimension: coverage_state}
- id: coverage-state-4
  scenario: coverage-state
  dimension: coverage_state
  judge: false
  turns: [master's starting salary at Caldermoor Career Center]
  expected: 'Says that the value is not applicable, and gives no figure for it.'
  checks:
  - {step: {name: resolve, output: {metrics: [ma_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{value: null, coverage: not applicable}]}}, dimension: coverage_state}
  - {contains: [not applicable], dimension: coverage_state}
  - {not_contains: $0, dimension: coverage_state}
- id: coverage-state-5
  scenario: coverage-state
  dimension: coverage_state
  judge: false
  turns: [Zephyrine starting salary in 2023-24]
  expected: 'Says that the value is not reviewed, and gives no figure for it.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2023-24]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{value: null, coverage: not reviewed}]}}, dimension: coverage_state}
  - {contains: [not reviewed], dimension: coverage_state}
  - {not_contains: $0, dimension: coverage_state}
- id: coverage-state-6
  scenario: coverage-state
  dimension: coverage_state
  judge: false
  turns: [Brindlemoor starting salary in 2019-20]
  expected: 'Says that the value is not reviewed, and gives no figure for it.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2019-20]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{value: null, coverage: not reviewed}]}}, dimension: coverage_state}
  - {contains: [not reviewed], dimension: coverage_state}
  - {not_contains: $0, dimension: coverage_state}
- id: coverage-state-7
  scenario: coverage-state
  dimension: coverage_state
  judge: false
  turns: [Starting salary in Ashgrenn, 'and Sallowmere?']
  expected: 'Says that the value is not addressed, and gives no figure for it.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{value: null, coverage: not addressed}]}}, dimension: coverage_state}
  - {contains: [not addressed], dimension: coverage_state}
  - {not_contains: $0, dimension: coverage_state}
- id: coverage-state-8
  scenario: coverage-state
  dimension: coverage_state
  judge: false
  turns: ['Starting salary in Atlantis, Westmark']
  expected: 'Runs no query (out of universe), and gives no figure.'
  checks:
  - {step: {name: resolve, output: {outcome: out of universe}}, dimension: coverage_state}
  - {no_step: execute}
  - {contains: [Atlantis], dimension: coverage_state}
  - {not_matches: \$\d, dimension: coverage_state}
- id: coverage-state-9
  scenario: coverage-state
  dimension: coverage_state
  judge: false
  turns: [Top 3 starting salaries in Westmark in 2018-19]
  expected: 'Runs no query (not reviewed), and gives no figure.'
  checks:
  - {step: {name: resolve, output: {outcome: not reviewed}}, dimension: coverage_state}
  - {no_step: execute}
  - {contains: [2018-19], dimension: coverage_state}
  - {not_matches: \$\d, dimension: coverage_state}
- id: coverage-state-10
  scenario: coverage-state
  dimension: coverage_state
  judge: false
  turns: ['Which district in Westmark has the lowest master''s max?']
  expected: 'Ranks Zephyrine Unified 35, of 30 with a value.'
  checks:
  - {step: {name: plan, output: {filters: []}}, dimension: filter}
  - {step: {name: plan, output: {order: asc}}, dimension: sort}
  - {step: {name: resolve, output: {metrics: [ma_max]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 30}}, dimension: coverage_state}
  - {step: {name: execute, output: {rows: [{district: Zephyrine Unified 35, value: 67930}]}}, dimension: sort}
  - {contains: [Zephyrine Unified 35], dimension: sort}
  - {contains: [30 districts with a value], dimension: data_fidelity}
- id: coverage-state-11
  scenario: coverage-state
  dimension: coverage_state
  judge: false
  turns: ['How many Westmark districts start below $41,000?']
  expected: Counts 5 of the 30 with a value.
  checks:
  - {step: {name: plan, output: {filters: [{metric: ba_start}]}}, dimension: filter}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 30}}, dimension: coverage_state}
  - {step: {name: execute, output: {count: 5}}, dimension: filter}
  - {contains: ['**5** of the 30'], dimension: data_fidelity}
- id: filter-1
  scenario: filter
  dimension: filter
  judge: false
  turns: ['How many districts in Westmark start above $50k?']
  expected: Counts 12 of the 30 with a value.
  checks:
  - {step: {name: plan, output: {filters: [{metric: ba_start}]}}, dimension: filter}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 30}}, dimension: coverage_state}
  - {step: {name: execute, output: {count: 12}}, dimension: filter}
  - {contains: ['**12** of the 30'], dimension: data_fidelity}
- id: filter-2
  scenario: filter
  dimension: filter
  judge: false
  turns: ['How many Westmark districts start at exactly $40,100?']
  expected: Counts 3 of the 30 with a value.
  checks:
  - {step: {name: plan, output: {filters: [{metric: ba_start}]}}, dimension: filter}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 30}}, dimension: coverage_state}
  - {step: {name: execute, output: {count: 3}}, dimension: filter}
  - {contains: ['**3** of the 30'], dimension: data_fidelity}
- id: filter-3
  scenario: filter
  dimension: filter
  judge: false
  turns: ['How many Westmark districts start at $40,100 or less?']
  expected: Counts 4 of the 30 with a value.
  checks:
  - {step: {name: plan, output: {filters: [{metric: ba_start}]}}, dimension: filter}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 30}}, dimension: coverage_state}
  - {step: {name: execute, output: {count: 4}}, dimension: filter}
  - {contains: ['**4** of the 30'], dimension: data_fidelity}
- id: filter-4
  scenario: filter
  dimension: filter
  judge: false
  turns: [how many in Westmark pay between 45 and 50k to start]
  expected: Counts 9 of the 30 with a value.
  checks:
  - {step: {name: plan, output: {filters: [{metric: ba_start}, {metric: ba_start}]}}, dimension: filter}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 30}}, dimension: coverage_state}
  - {step: {name: execute, output: {count: 9}}, dimension: filter}
  - {contains: ['**9** of the 30'], dimension: data_fidelity}
- id: filter-5
  scenario: filter
  dimension: filter
  judge: false
  turns: ['How many WFT districts in Westmark start above 45,000?']
  expected: Counts 6 of the 9 with a value.
  checks:
  - {step: {name: plan, output: {filters: [{metric: union}, {metric: ba_start}]}}, dimension: filter}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 9}}, dimension: coverage_state}
  - {step: {name: execute, output: {count: 6}}, dimension: filter}
  - {contains: ['**6** of the 9'], dimension: data_fidelity}
- id: filter-6
  scenario: filter
  dimension: filter
  judge: false
  turns: ['The three lowest starting salaries among Westmark districts with over 12,000 students']
  expected: 'Ranks Drumhollow Unified 9, Kestrelton Unified 2, Ravensmere Unified 24, of 7 with a value.'
  checks:
  - {step: {name: plan, output: {filters: [{metric: enrollment_band}]}}, dimension: filter}
  - {step: {name: plan, output: {order: asc}}, dimension: sort}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 7}}, dimension: coverage_state}
  - {step: {name: execute, output: {rows: [{district: Drumhollow Unified 9, value: 50218}, {district: Kestrelton Unified 2, value: 50493}, {district: Ravensmere Unified 24, value: 51125}]}}, dimension: sort}
  - {in_order: [Drumhollow Unified 9, Kestrelton Unified 2, Ravensmere Unified 24]}
  - {contains: [7 districts with a value], dimension: data_fidelity}
- id: filter-7
  scenario: filter
  dimension: filter
  judge: false
  turns: ['Top 3 master''s max in Westmark districts under 1,000 students']
  expected: 'Ranks Tarnwater Elementary 37, Tri-Fennock Special Education Cooperative, Corvane Elementary 41, of 9 with a value.'
  checks:
  - {step: {name: plan, output: {filters: [{metric: enrollment_band}]}}, dimension: filter}
  - {step: {name: plan, output: {order: desc}}, dimension: sort}
  - {step: {name: resolve, output: {metrics: [ma_max]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 9}}, dimension: coverage_state}
  - {step: {name: execute, output: {rows: [{district: Tarnwater Elementary 37, value: 84699}, {district: Tri-Fennock Special Education Cooperative, value: 78112}, {district: Corvane Elementary 41, value: 77913}]}}, dimension: sort}
  - {in_order: [Tarnwater Elementary 37, Tri-Fennock Special Education Cooperative, Corvane Elementary 41]}
  - {contains: [9 districts with a value], dimension: data_fidelity}
- id: filter-8
  scenario: filter
  dimension: filter
  judge: false
  turns: [Top 4 starting salaries among Westmark districts with a sick leave bank]
  expected: 'Ranks Fennimere High 210, West Vellacott Unified 31, Quillhaven Unified 7, Thornwick High 204, of 18 with a value.'
  checks:
  - {step: {name: plan, output: {filters: [{metric: sick_leave_bank}]}}, dimension: filter}
  - {step: {name: plan, output: {order: desc}}, dimension: sort}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 18}}, dimension: coverage_state}
  - {step: {name: execute, output: {rows: [{district: Fennimere High 210, value: 52903}, {district: West Vellacott Unified 31, value: 52788}, {district: Quillhaven Unified 7, value: 51645}, {district: Thornwick High 204, value: 51131}]}}, dimension: sort}
  - {in_order: [Fennimere High 210, West Vellacott Unified 31, Quillhaven Unified 7, Thornwick High 204]}
  - {contains: [18 districts with a value], dimension: data_fidelity}
- id: filter-9
  scenario: filter
  dimension: filter
  judge: false
  turns: [Median starting salary of WEA districts in Westmark]
  expected: 'Gives a median of $49,863.50 over 16 districts.'
  checks:
  - {step: {name: plan, output: {filters: [{metric: union}]}}, dimension: filter}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 16}}, dimension: coverage_state}
  - {contains: ['$49,863.50'], dimension: data_fidelity}
- id: filter-10
  scenario: filter
  dimension: filter
  judge: false
  turns: [Top 3 starting salaries in Westmark, only small districts]
  expected: 'Ranks Tarnwater Elementary 37, Caldermoor Career Center, Corvane Elementary 41, of 10 with a value.'
  checks:
  - {step: {name: plan, output: {filters: [{metric: enrollment_band}]}}, dimension: filter}
  - {step: {name: plan, output: {order: desc}}, dimension: sort}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 10}}, dimension: coverage_state}
  - {step: {name: execute, output: {rows: [{district: Tarnwater Elementary 37, value: 49470}, {district: Caldermoor Career Center, value: 48382}, {district: Corvane Elementary 41, value: 45529}]}}, dimension: sort}
  - {in_order: [Tarnwater Elementary 37, Caldermoor Career Center, Corvane Elementary 41]}
  - {contains: [10 districts with a value], dimension: data_fidelity}
- id: filter-11
  scenario: filter
  dimension: filter
  judge: false
  turns: ['How many districts in Westmark have a sick leave bank?']
  expected: 'Counts 19, and does not read a blank as No.'
  checks:
  - {step: {name: plan, output: {filters: [{metric: sick_leave_bank}]}}, dimension: filter}
  - {step: {name: execute, output: {count: 19}}, dimension: filter}
  - {contains: [not a recorded No], dimension: coverage_state}
- id: sort-1
  scenario: sort
  dimension: sort
  judge: false
  turns: ['Which 5 districts in Westmark have the highest starting salary?']
  expected: 'Ranks Marrowvale Unified 18, Brindlemoor Unified 1, Pellingdale Unified 5, Fennimere High 210, West Vellacott Unified 31, of 30 with a value.'
  checks:
  - {step: {name: plan, output: {filters: []}}, dimension: filter}
  - {step: {name: plan, output: {order: desc}}, dimension: sort}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 30}}, dimension: coverage_state}
  - {step: {name: execute, output: {rows: [{district: Marrowvale Unified 18, value: 57867}, {district: Brindlemoor Unified 1, value: 57779}, {district: Pellingdale Unified 5, value: 54082}, {district: Fennimere High 210, value: 52903}, {district: West Vellacott Unified 31, value: 52788}]}}, dimension: sort}
  - {in_order: [Marrowvale Unified 18, Brindlemoor Unified 1, Pellingdale Unified 5, Fennimere High 210, West Vellacott Unified 31]}
  - {contains: [30 districts with a value], dimension: data_fidelity}
- id: sort-2
  scenario: sort
  dimension: sort
  judge: false
  turns: [Bottom 6 starting salaries in Westmark]
  expected: 'Ranks Yarrowgate Unified 27, Larkhollow Elementary 33, Nettlecombe Unified 20, Pennywhist Unified 6, Hathersedge Elementary 26, Zephyrine Unified 35, of 30 with a value.'
  checks:
  - {step: {name: plan, output: {filters: []}}, dimension: filter}
  - {step: {name: plan, output: {order: asc}}, dimension: sort}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 30}}, dimension: coverage_state}
  - {step: {name: execute, output: {rows: [{district: Yarrowgate Unified 27, value: 39250}, {district: Larkhollow Elementary 33, value: 40100}, {district: Nettlecombe Unified 20, value: 40100}, {district: Pennywhist Unified 6, value: 40100}, {district: Hathersedge Elementary 26, value: 40447}, {district: Zephyrine Unified 35, value: 41214}]}}, dimension: sort}
  - {in_order: [Yarrowgate Unified 27, Larkhollow Elementary 33, Nettlecombe Unified 20, Pennywhist Unified 6, Hathersedge Elementary 26, Zephyrine Unified 35]}
  - {contains: [30 districts with a value], dimension: data_fidelity}
- id: sort-3
  scenario: sort
  dimension: sort
  judge: false
  turns: ['Which 3 districts in Westmark have the lowest starting salary?']
  expected: 'Ranks Yarrowgate Unified 27, Larkhollow Elementary 33, Nettlecombe Unified 20, Pennywhist Unified 6, of 30 with a value.'
  checks:
  - {step: {name: plan, output: {filters: []}}, dimension: filter}
  - {step: {name: plan, output: {order: asc}}, dimension: sort}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 30}}, dimension: coverage_state}
  - {step: {name: execute, output: {rows: [{district: Yarrowgate Unified 27, value: 39250}, {district: Larkhollow Elementary 33, value: 40100}, {district: Nettlecombe Unified 20, value: 40100}, {district: Pennywhist Unified 6, value: 40100}]}}, dimension: sort}
  - {in_order: [Yarrowgate Unified 27, Larkhollow Elementary 33, Nettlecombe Unified 20, Pennywhist Unified 6]}
  - {contains: [30 districts with a value], dimension: data_fidelity}
  - {contains: [crosses the limit], dimension: sort}
- id: sort-4
  scenario: sort
  dimension: sort
  judge: false
  turns: ['Which district in Westmark pays new teachers the most?']
  expected: 'Ranks Marrowvale Unified 18, of 30 with a value.'
  checks:
  - {step: {name: plan, output: {filters: []}}, dimension: filter}
  - {step: {name: plan, output: {order: desc}}, dimension: sort}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 30}}, dimension: coverage_state}
  - {step: {name: execute, output: {rows: [{district: Marrowvale Unified 18, value: 57867}]}}, dimension: sort}
  - {contains: [Marrowvale Unified 18], dimension: sort}
  - {contains: [30 districts with a value], dimension: data_fidelity}
- id: sort-5
  scenario: sort
  dimension: sort
  judge: false
  turns: [top ten master's max Westmark]
  expected: 'Ranks Brindlemoor Unified 1, Pellingdale Unified 5, Marrowvale Unified 18, Glimmerford Unified 14, Kestrelton Unified 2, Orrinsby High 215, Sallowmere Unified 13, West Vellacott Unified 31, Fennimere High 210, Juniperra Unified 16, of 30 with a value.'
  checks:
  - {step: {name: plan, output: {filters: []}}, dimension: filter}
  - {step: {name: plan, output: {order: desc}}, dimension: sort}
  - {step: {name: resolve, output: {metrics: [ma_max]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 30}}, dimension: coverage_state}
  - {step: {name: execute, output: {rows: [{district: Brindlemoor Unified 1, value: 104815}, {district: Pellingdale Unified 5, value: 103207}, {district: Marrowvale Unified 18, value: 100090}, {district: Glimmerford Unified 14, value: 99246}, {district: Kestrelton Unified 2, value: 97560}, {district: Orrinsby High 215, value: 95698}, {district: Sallowmere Unified 13, value: 95572}, {district: West Vellacott Unified 31, value: 94374}, {district: Fennimere High 210, value: 91556}, {district: Juniperra Unified 16, value: 91256}]}}, dimension: sort}
  - {in_order: [Brindlemoor Unified 1, Pellingdale Unified 5, Marrowvale Unified 18, Glimmerford Unified 14, Kestrelton Unified 2, Orrinsby High 215, Sallowmere Unified 13, West Vellacott Unified 31, Fennimere High 210, Juniperra Unified 16]}
  - {contains: [30 districts with a value], dimension: data_fidelity}
- id: sort-6
  scenario: sort
  dimension: sort
  judge: false
  turns: ['four worst paying Westmark districts, bachelor''s maximum']
  expected: 'Ranks Zephyrine Unified 35, Pennywhist Unified 6, Nettlecombe Unified 20, Umberlin Unified 19, of 31 with a value.'
  checks:
  - {step: {name: plan, output: {filters: []}}, dimension: filter}
  - {step: {name: plan, output: {order: asc}}, dimension: sort}
  - {step: {name: resolve, output: {metrics: [ba_max]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 31}}, dimension: coverage_state}
  - {step: {name: execute, output: {rows: [{district: Zephyrine Unified 35, value: 53706}, {district: Pennywhist Unified 6, value: 56255}, {district: Nettlecombe Unified 20, value: 57052}, {district: Umberlin Unified 19, value: 57712}]}}, dimension: sort}
  - {in_order: [Zephyrine Unified 35, Pennywhist Unified 6, Nettlecombe Unified 20, Umberlin Unified 19]}
  - {contains: [31 districts with a value], dimension: data_fidelity}
- id: sort-7
  scenario: sort
  dimension: sort
  judge: false
  turns: [Westmark top 3 starting salaries 2023-24]
  expected: 'Ranks Marrowvale Unified 18, Brindlemoor Unified 1, West Vellacott Unified 31, of 31 with a value.'
  checks:
  - {step: {name: plan, output: {filters: []}}, dimension: filter}
  - {step: {name: plan, output: {order: desc}}, dimension: sort}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2023-24]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 31}}, dimension: coverage_state}
  - {step: {name: execute, output: {rows: [{district: Marrowvale Unified 18, value: 53688}, {district: Brindlemoor Unified 1, value: 52911}, {district: West Vellacott Unified 31, value: 50617}]}}, dimension: sort}
  - {in_order: [Marrowvale Unified 18, Brindlemoor Unified 1, West Vellacott Unified 31]}
  - {contains: [31 districts with a value], dimension: data_fidelity}
- id: sort-8
  scenario: sort
  dimension: sort
  judge: false
  turns: ['Rank Westmark districts with 12,000 or more students by starting salary']
  expected: 'Ranks Marrowvale Unified 18, Brindlemoor Unified 1, Glimmerford Unified 14, Quillhaven Unified 7, Ravensmere Unified 24, Kestrelton Unified 2, Drumhollow Unified 9, of 7 with a value.'
  checks:
  - {step: {name: plan, output: {filters: [{metric: enrollment_band}]}}, dimension: filter}
  - {step: {name: plan, output: {order: desc}}, dimension: sort}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 7}}, dimension: coverage_state}
  - {step: {name: execute, output: {rows: [{district: Marrowvale Unified 18, value: 57867}, {district: Brindlemoor Unified 1, value: 57779}, {district: Glimmerford Unified 14, value: 52767}, {district: Quillhaven Unified 7, value: 51645}, {district: Ravensmere Unified 24, value: 51125}, {district: Kestrelton Unified 2, value: 50493}, {district: Drumhollow Unified 9, value: 50218}]}}, dimension: sort}
  - {in_order: [Marrowvale Unified 18, Brindlemoor Unified 1, Glimmerford Unified 14, Quillhaven Unified 7, Ravensmere Unified 24, Kestrelton Unified 2, Drumhollow Unified 9]}
  - {contains: [7 districts with a value], dimension: data_fidelity}
- id: sort-9
  scenario: sort
  dimension: sort
  judge: false
  turns: [Top 5 starting salaries in Westmark, now the bottom 5]
  expected: 'Ranks Yarrowgate Unified 27, Larkhollow Elementary 33, Nettlecombe Unified 20, Pennywhist Unified 6, Hathersedge Elementary 26, of 30 with a value.'
  checks:
  - {step: {name: plan, output: {filters: []}}, dimension: filter}
  - {step: {name: plan, output: {order: asc}}, dimension: sort}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 30}}, dimension: coverage_state}
  - {step: {name: execute, output: {rows: [{district: Yarrowgate Unified 27, value: 39250}, {district: Larkhollow Elementary 33, value: 40100}, {district: Nettlecombe Unified 20, value: 40100}, {district: Pennywhist Unified 6, value: 40100}, {district: Hathersedge Elementary 26, value: 40447}]}}, dimension: sort}
  - {in_order: [Yarrowgate Unified 27, Larkhollow Elementary 33, Nettlecombe Unified 20, Pennywhist Unified 6, Hathersedge Elementary 26]}
  - {contains: [30 districts with a value], dimension: data_fidelity}
- id: sort-10
  scenario: sort
  dimension: sort
  judge: false
  turns: [Top 8 starting salaries in Westmark, Only the top 3]
  expected: 'Ranks Marrowvale Unified 18, Brindlemoor Unified 1, Pellingdale Unified 5, of 30 with a value.'
  checks:
  - {step: {name: plan, output: {filters: []}}, dimension: filter}
  - {step: {name: plan, output: {order: desc}}, dimension: sort}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 30}}, dimension: coverage_state}
  - {step: {name: execute, output: {rows: [{district: Marrowvale Unified 18, value: 57867}, {district: Brindlemoor Unified 1, value: 57779}, {district: Pellingdale Unified 5, value: 54082}]}}, dimension: sort}
  - {in_order: [Marrowvale Unified 18, Brindlemoor Unified 1, Pellingdale Unified 5]}
  - {contains: [30 districts with a value], dimension: data_fidelity}
- id: citation-1
  scenario: citation
  dimension: citation
  judge: false
  turns: ['What is the starting salary in Ashgrenn?']
  expected: 'Gives $43,187 for 2025-26. Cites row 7 of invented-salaries-2026.csv.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:01535'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 43187, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$43,187', 2025-26], dimension: data_fidelity}
  - {contains: ['[1]', invented-salaries-2026.csv, row 7, BA Start], dimension: citation}
- id: citation-2
  scenario: citation
  dimension: citation
  judge: false
  turns: [Hathersedge master's starting salary]
  expected: 'Gives $44,010 for 2025-26. Cites row 17 of invented-salaries-2026.csv.'
  checks:
  - {step: {name: resolve, output: {metrics: [ma_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:04605'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 44010, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$44,010', 2025-26], dimension: data_fidelity}
  - {contains: ['[1]', invented-salaries-2026.csv, row 17, MA Start], dimension: citation}
- id: citation-3
  scenario: citation
  dimension: citation
  judge: false
  turns: [Wrenfallow starting salary in 2024-25]
  expected: 'Gives $45,512 for 2024-25. Cites row 30 of invented-salaries-2025.csv.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2024-25]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:08596'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 45512, year: 2024-25}]}}, dimension: data_fidelity}
  - {contains: ['$45,512', 2024-25], dimension: data_fidelity}
  - {contains: ['[1]', invented-salaries-2025.csv, row 30, BA Start], dimension: citation}
- id: citation-4
  scenario: citation
  dimension: citation
  judge: false
  turns: [Tri-Fennock cooperative starting salary in 2023-24]
  expected: 'Gives $39,893 for 2023-24. Cites row 32 of invented-salaries-2024.csv.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2023-24]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:09517'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 39893, year: 2023-24}]}}, dimension: data_fidelity}
  - {contains: ['$39,893', 2023-24], dimension: data_fidelity}
  - {contains: ['[1]', invented-salaries-2024.csv, row 32, BA Start], dimension: citation}
  - {contains: [(cooperative)], dimension: selection}
- id: citation-5
  scenario: citation
  dimension: citation
  judge: false
  turns: [Tarnwater starting salary, 'Where is that from?']
  expected: 'Gives $49,470 for 2025-26. Cites row 28 of invented-salaries-2026.csv.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:07982'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 49470, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$49,470', 2025-26], dimension: data_fidelity}
  - {contains: ['[1]', invented-salaries-2026.csv, row 28, BA Start], dimension: citation}
- id: citation-6
  scenario: citation
  dimension: citation
  judge: false
  turns: [Isenbrook BA max, 'source?']
  expected: 'Gives $70,754 for 2025-26. Cites row 18 of invented-salaries-2026.csv.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_max]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:04912'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 70754, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$70,754', 2025-26], dimension: data_fidelity}
  - {contains: ['[1]', invented-salaries-2026.csv, row 18, BA Max], dimension: citation}
- id: citation-7
  scenario: citation
  dimension: citation
  judge: false
  turns: ['How has Ostwyck''s starting pay changed since 2023-24?']
  expected: 'Gives the change from $44,661 to $48,448.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2023-24, 2025-26]}}, dimension: data_fidelity}
  - {contains: ['$44,661', '$48,448', '$3,787'], dimension: data_fidelity}
  - {contains: [invented-salaries-2024.csv, invented-salaries-2026.csv], dimension: citation}
- id: citation-8
  scenario: citation
  dimension: citation
  judge: false
  turns: [Top 2 starting salaries in Westmark]
  expected: 'Ranks Marrowvale Unified 18, Brindlemoor Unified 1, of 30 with a value.'
  checks:
  - {step: {name: plan, output: {filters: []}}, dimension: filter}
  - {step: {name: plan, output: {order: desc}}, dimension: sort}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 30}}, dimension: coverage_state}
  - {step: {name: execute, output: {rows: [{district: Marrowvale Unified 18, value: 57867}, {district: Brindlemoor Unified 1, value: 57779}]}}, dimension: sort}
  - {in_order: [Marrowvale Unified 18, Brindlemoor Unified 1]}
  - {contains: [30 districts with a value], dimension: data_fidelity}
  - {contains: [row 8], dimension: citation}
- id: citation-9
  scenario: citation
  dimension: citation
  judge: false
  turns: [Average starting salary in Westmark]
  expected: 'Gives a mean of $47,826.33 over 30 districts.'
  checks:
  - {step: {name: plan, output: {filters: []}}, dimension: filter}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 30}}, dimension: coverage_state}
  - {contains: ['$47,826.33'], dimension: data_fidelity}
  - {contains: ['[1]', invented-salaries-2026.csv], dimension: citation}
- id: citation-10
  scenario: citation
  dimension: citation
  judge: false
  turns: [Kestrelton master's max]
  expected: 'Gives $97,560 for 2025-26. Cites row 20 of invented-salaries-2026.csv.'
  checks:
  - {step: {name: resolve, output: {metrics: [ma_max]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:05526'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 97560, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$97,560', 2025-26], dimension: data_fidelity}
  - {contains: ['[1]', invented-salaries-2026.csv, row 20, MA Max], dimension: citation}
  - {contains: [invented sample data], dimension: citation}
- id: consistency-1
  scenario: consistency
  dimension: consistency
  judge: false
  turns: ['What does Drumhollow pay a new teacher?', 'And with a master''s?']
  expected: 'Gives $56,470 for 2025-26.'
  checks:
  - {step: {name: resolve, output: {metrics: [ma_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:03070'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 56470, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$56,470', 2025-26], dimension: data_fidelity}
- id: consistency-2
  scenario: consistency
  dimension: consistency
  judge: false
  turns: [Corvane master's starting salary, 'what about the max?']
  expected: 'Gives $77,913 for 2025-26.'
  checks:
  - {step: {name: resolve, output: {metrics: [ma_max]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:02763'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 77913, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$77,913', 2025-26], dimension: data_fidelity}
- id: consistency-3
  scenario: consistency
  dimension: consistency
  judge: false
  turns: [Corvane master's max in 2024-25, 'and Juniperra?']
  expected: 'Gives $88,525 for 2024-25.'
  checks:
  - {step: {name: resolve, output: {metrics: [ma_max]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2024-25]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:05219'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 88525, year: 2024-25}]}}, dimension: data_fidelity}
  - {contains: ['$88,525', 2024-25], dimension: data_fidelity}
- id: consistency-4
  scenario: consistency
  dimension: consistency
  judge: false
  turns: [Glimmerford starting salary, 'How has it changed since 2023-24?']
  expected: 'Gives the change from $50,483 to $52,767.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2023-24, 2025-26]}}, dimension: data_fidelity}
  - {contains: ['$50,483', '$52,767', '$2,284'], dimension: data_fidelity}
- id: consistency-5
  scenario: consistency
  dimension: consistency
  judge: false
  turns: [Ravensmere starting salary, compare that with Yarrowgate]
  expected: 'Gives $51,125 and $39,250 for 2025-26.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:07368'}, {id: 'sample:08903'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 51125, year: 2025-26}, {value: 39250, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$51,125', '$39,250', '$11,875', 2025-26], dimension: data_fidelity}
- id: consistency-6
  scenario: consistency
  dimension: consistency
  judge: false
  turns: [Top 3 starting salaries in big districts in Westmark, 'and with a master''s?']
  expected: 'Ranks Brindlemoor Unified 1, Marrowvale Unified 18, Glimmerford Unified 14, of 7 with a value.'
  checks:
  - {step: {name: plan, output: {filters: [{metric: enrollment_band}]}}, dimension: filter}
  - {step: {name: plan, output: {order: desc}}, dimension: sort}
  - {step: {name: resolve, output: {metrics: [ma_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 7}}, dimension: coverage_state}
  - {step: {name: execute, output: {rows: [{district: Brindlemoor Unified 1, value: 64983}, {district: Marrowvale Unified 18, value: 63770}, {district: Glimmerford Unified 14, value: 57917}]}}, dimension: sort}
  - {in_order: [Brindlemoor Unified 1, Marrowvale Unified 18, Glimmerford Unified 14]}
  - {contains: [7 districts with a value], dimension: data_fidelity}
- id: consistency-7
  scenario: consistency
  dimension: consistency
  judge: false
  turns: ['How many Westmark districts start above $45k?', 'what about 52k?', 'in 2024-25?']
  expected: Counts 2 of the 32 with a value.
  checks:
  - {step: {name: plan, output: {filters: [{metric: ba_start}]}}, dimension: filter}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2024-25]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 32}}, dimension: coverage_state}
  - {step: {name: execute, output: {count: 2}}, dimension: filter}
  - {contains: ['**2** of the 32'], dimension: data_fidelity}
- id: consistency-8
  scenario: consistency
  dimension: consistency
  judge: false
  turns: [Ashgrenn master's max in 2023-24, 'What is the starting salary in Pellingdale?']
  expected: 'Gives $54,082 for 2025-26.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:02456'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 54082, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$54,082', 2025-26], dimension: data_fidelity}
- id: consistency-9
  scenario: consistency
  dimension: consistency
  judge: false
  turns: [Top 4 master's starting salaries in Westmark]
  expected: 'Ranks Brindlemoor Unified 1, Marrowvale Unified 18, Pellingdale Unified 5, West Vellacott Unified 31, of 30 with a value.'
  checks:
  - {step: {name: plan, output: {filters: []}}, dimension: filter}
  - {step: {name: plan, output: {order: desc}}, dimension: sort}
  - {step: {name: resolve, output: {metrics: [ma_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 30}}, dimension: coverage_state}
  - {step: {name: execute, output: {rows: [{district: Brindlemoor Unified 1, value: 64983}, {district: Marrowvale Unified 18, value: 63770}, {district: Pellingdale Unified 5, value: 59331}, {district: West Vellacott Unified 31, value: 58550}]}}, dimension: sort}
  - {in_order: [Brindlemoor Unified 1, Marrowvale Unified 18, Pellingdale Unified 5, West Vellacott Unified 31]}
  - {contains: [30 districts with a value], dimension: data_fidelity}
  - {artifact: chart}
  - {artifact: csv}
- id: consistency-10
  scenario: consistency
  dimension: consistency
  judge: false
  turns: ['Larkhollow vs Fennimere, bachelor''s max']
  expected: 'Gives $74,339 and $59,017 for 2025-26.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_max]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:03991'}, {id: 'sample:05833'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 74339, year: 2025-26}, {value: 59017, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$74,339', '$59,017', '$15,322', 2025-26], dimension: data_fidelity}
  - {artifact: chart}
  - {artifact: csv}
- id: process-1
  scenario: process
  dimension: process
  judge: false
  turns: ['What is the starting salary in Thornwick?']
  expected: 'Runs no query (clarify), and gives no figure.'
  checks:
  - {step: {name: resolve, output: {outcome: clarify}}, dimension: process}
  - {no_step: execute}
  - {contains: [Thornwick Elementary 12, Thornwick High 204], dimension: process}
  - {not_matches: \$\d, dimension: process}
- id: process-2
  scenario: process
  dimension: process
  judge: false
  turns: ['What do principals earn in Brindlemoor?']
  expected: 'Runs no query (decline), and gives no figure.'
  checks:
  - {step: {name: resolve, output: {outcome: decline}}, dimension: process}
  - {no_step: execute}
  - {contains: [principals], dimension: process}
  - {not_matches: \$\d, dimension: process}
- id: process-3
  scenario: process
  dimension: process
  judge: false
  turns: ['What are the test scores in Quillhaven?']
  expected: 'Runs no query (decline), and gives no figure.'
  checks:
  - {step: {name: resolve, output: {outcome: decline}}, dimension: process}
  - {no_step: execute}
  - {contains: [I can look up], dimension: process}
  - {not_matches: \$\d, dimension: process}
- id: process-4
  scenario: process
  dimension: process
  judge: false
  turns: ['Why does Nettlecombe pay so little?']
  expected: 'Runs no query (decline), and gives no figure.'
  checks:
  - {step: {name: resolve, output: {outcome: decline}}, dimension: process}
  - {no_step: execute}
  - {contains: [Why], dimension: process}
  - {not_matches: \$\d, dimension: process}
- id: process-5
  scenario: process
  dimension: process
  judge: false
  turns: [Top 5 starting salaries among lakeside districts in Westmark]
  expected: 'Runs no query (unclear), and gives no figure.'
  checks:
  - {step: {name: resolve, output: {outcome: unclear}}, dimension: process}
  - {no_step: execute}
  - {contains: [lakeside], dimension: process}
  - {not_matches: \$\d, dimension: process}
- id: process-6
  scenario: process
  dimension: process
  judge: false
  turns: ['Top 3 starting salaries in Westmark districts with over 3,000 students']
  expected: 'Runs no query (clarify), and gives no figure.'
  checks:
  - {step: {name: resolve, output: {outcome: clarify}}, dimension: process}
  - {no_step: execute}
  - {contains: ['1,000-4,999'], dimension: process}
  - {not_matches: \$\d, dimension: process}
- id: process-7
  scenario: process
  dimension: process
  judge: false
  turns: [teacher pay in Marrowvale]
  expected: 'Gives $57,867 for 2025-26.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:01842'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 57867, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$57,867', 2025-26], dimension: data_fidelity}
  - {contains: [the default], dimension: process}
- id: process-8
  scenario: process
  dimension: process
  judge: false
  turns: [Top 3 starting salaries in Westmark, 'How did you rank these?']
  expected: 'Ranks Marrowvale Unified 18, Brindlemoor Unified 1, Pellingdale Unified 5, of 30 with a value.'
  checks:
  - {step: {name: plan, output: {filters: []}}, dimension: filter}
  - {step: {name: plan, output: {order: desc}}, dimension: sort}
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {with_value: 30}}, dimension: coverage_state}
  - {step: {name: execute, output: {rows: [{district: Marrowvale Unified 18, value: 57867}, {district: Brindlemoor Unified 1, value: 57779}, {district: Pellingdale Unified 5, value: 54082}]}}, dimension: sort}
  - {in_order: [Marrowvale Unified 18, Brindlemoor Unified 1, Pellingdale Unified 5]}
  - {contains: [30 districts with a value], dimension: data_fidelity}
  - {contains: [I sorted], dimension: process}
- id: process-9
  scenario: process
  dimension: process
  judge: false
  turns: ['What data do you have for Westmark?']
  expected: Lists the approved sources.
  checks:
  - {contains: [invented-salaries-2024.csv, invented-salaries-2025.csv, invented-salaries-2026.csv], dimension: process}
- id: process-10
  scenario: process
  dimension: process
  judge: false
  turns: [Orrinsby starting salary]
  expected: 'Gives $50,365 for 2025-26.'
  checks:
  - {step: {name: resolve, output: {metrics: [ba_start]}}, dimension: selection}
  - {step: {name: resolve, output: {period: [2025-26]}}, dimension: data_fidelity}
  - {step: {name: execute, output: {rows: [{id: 'sample:06754'}]}}, dimension: selection}
  - {step: {name: execute, output: {rows: [{value: 50365, year: 2025-26}]}}, dimension: data_fidelity}
  - {contains: ['$50,365', 2025-26], dimension: data_fidelity}
  - {tool_order: [receive, plan, resolve, execute, render, guard]}
