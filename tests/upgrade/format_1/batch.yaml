# Invented cases for the invented agent in target.py.
slug: tours
agent: leasing
kind: scorecard
scenarios:
  - {slug: booking-a-tour, title: Booking a tour}
cases:
  - id: monday-tour
    scenario: booking-a-tour
    dimension: selection
    turns: ["Can I see unit 4B on Monday?"]
    expected: Offers the first slot that respects the notice period.
    checks: [{contains: Tuesday}, {tool_called: open_slots}]
  - id: second-question
    scenario: booking-a-tour
    dimension: selection
    turns: ["Hello.", "When is the first tour?"]
    expected: Gives the time.
    checks: [{contains: "10:30"}]
  - id: pet-fee
    dimension: filter
    turns: ["What is the pet fee?"]
    expected: Gives the fee.
    checks: [{contains: "$45"}]
