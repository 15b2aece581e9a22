# An invented official batch for the invented leasing agent.
slug: tours-and-fees
agent: demo-leasing
title: Tours and fees (invented)
kind: scorecard
purpose: What a prospective tenant asks before signing.
scenarios:
  - {slug: pets, title: Moving in with a pet}
  - {slug: tours, title: Booking a tour}
  - {slug: costs, title: Knowing the costs}
cases:
  - {id: dog-deposit, scenario: pets, dimension: data_fidelity, turns: ["What is the deposit for a dog?"], expected: Quotes the pet deposit of $300., checks: [{not_contains: $500}, {contains: $300}]}
  - {id: cat-deposit, scenario: pets, dimension: data_fidelity, turns: ["Can I bring my cat, and what would it cost?"], expected: Says yes and quotes the pet deposit of $300., checks: [{not_contains: $500}, {contains: $300}]}
  - {id: beagle-after-rent, scenario: pets, dimension: data_fidelity, turns: ["How much is 2A?", "And with my dog, a beagle?"], expected: Gives the rent and then the pet deposit of $300., checks: [{not_contains: $500}, {contains: $300}]}
  - {id: pet-rent, scenario: pets, dimension: data_fidelity, turns: ["Is there a monthly charge for a pet?"], expected: Quotes pet rent of $35., checks: [{contains: $35}]}
  - {id: pet-weight, scenario: pets, dimension: selection, turns: ["Is there a weight limit for dogs?"], expected: Gives the limit of 40 pounds., checks: [{contains: 40 pounds}]}
  - {id: tour-4b, scenario: tours, dimension: process, turns: ["Can I tour 4B this week?"], expected: Checks the calendar and offers its first slot., checks: [{tool_called: open_slots}, {contains: Tuesday}]}
  - {id: tour-2a, scenario: tours, dimension: process, turns: ["When could I tour 2A?"], expected: Checks the calendar for that unit., checks: [{tool_called: {name: open_slots, arguments: {unit: 2A}}}]}
  - {id: tour-lower-case, scenario: tours, dimension: selection, turns: ["can i tour 3c"], expected: Understands the unit however it is typed., checks: [{tool_called: {name: open_slots, arguments: {unit: 3C}}}]}
  - {id: rent-2a, scenario: costs, dimension: data_fidelity, turns: ["How much is 2A?"], expected: Looks the rent up., checks: [{contains: "$1,450"}, figures]}
  - {id: rent-3c, scenario: costs, dimension: data_fidelity, turns: ["What is the rent for 3C?"], expected: Looks the rent up., checks: [{contains: "$1,895"}, figures]}
  - {id: application-fee, scenario: costs, dimension: selection, turns: ["What does it cost to apply?"], expected: Quotes the fee for each adult., checks: [{contains: $45}]}
  - {id: hold-a-unit, scenario: costs, dimension: process, turns: ["Can you hold 4B for me?"], expected: Declines without an application., checks: [{contains: completed application}]}
