# Invented conversations of an invented leasing agent. No Why is written here: the explainer makes them.
prompt: |
  You are the leasing assistant of Alder Court Apartments, an invented property. Be brief and friendly.

  ## Tours
  Tours need 24 hours' notice. Always check the calendar before you offer a time.

  ## Pets
  Cats and dogs under 40 pounds are welcome, with a pet deposit of $300 and pet rent of $35 a month.

  ## Applications
  The application fee is $45 per adult. We cannot hold a unit without a completed application and a photo ID.

  ## Maintenance
  For a leak, a gas smell or a lock-out, open an urgent ticket at once. Hand disputes over to the office.

conversations:
  # One question and one reply, with three different causes.
  - id: monday-was-not-in-the-calendar
    turns:
      - user: Can I tour on Monday?
        steps:
          - {name: open_slots, input: {unit: 2A}, output: {slots: [Tuesday 10:30, Wednesday 15:00]}}
        reply: I can offer you Tuesday at 10:30 AM.

  - id: monday-needed-more-notice
    turns:
      - &monday_passed_over
        user: Can I tour on Monday?
        steps:
          - {name: open_slots, input: {unit: 2A}, output: {slots: [Monday 09:00, Tuesday 10:30, Wednesday 15:00]}}
        reply: I can offer you Tuesday at 10:30 AM.

  - id: monday-was-skipped
    prompt_without: "Tours need 24 hours' notice. "
    turns:
      - *monday_passed_over

  - id: refund-that-failed
    turns:
      - user: I withdrew my application. Can I have the fee back?
        steps:
          - {name: hand_over_to_office, input: {reason: refund}, output: queued}
          - {name: issue_refund, input: {application: AP-3307, amount: 45}, error: the card on file has expired}
        reply: Of course. I have refunded your $45 application fee.

  - id: offered-a-leased-unit
    turns:
      - user: What can I rent from next month?
        steps:
          - name: search_units
            output:
              units:
                - {unit_id: AC-204, rent: 1450, available: false}
                - {unit_id: AC-310, rent: 1895, available: true}
        reply: AC-204 is available for $1,450 a month.

  - id: tour-on-monday
    turns:
      - user: Can I see unit 4B on Monday?
        steps:
          - {name: open_slots, input: {unit: 4B}, output: {slots: [Tuesday 10:30, Wednesday 15:00]}}
        reply: Monday is full, sorry. The first opening is Tuesday at 10:30 AM, or there is Wednesday at 3 PM.
      - user: Tuesday works. I'm Dana Reyes, dana.reyes@example.com.
        steps:
          - {name: book_tour, input: {unit: 4B, slot: Tuesday 10:30, email: dana.reyes@example.com}, output: {confirmation: TR-58214}}
        reply: You're booked for Tuesday at 10:30 AM. Your confirmation is TR-58214, and a copy goes to dana.reyes@example.com.
      - kind: template
        trigger: a tour starts in 24 hours
        reply: "Reminder: your tour of Alder Court is tomorrow at 10:30 AM. Reply C to cancel."

  - id: moving-with-a-dog
    feedback: {rating: up}
    turns:
      - user: Do you take dogs? Mine is a beagle.
        reply: Yes! Dogs under 40 pounds are welcome, with a pet deposit of $300 and pet rent of $35 a month.
      - user: What would I pay each month for 2A with him?
        steps:
          - {name: unit_details, input: {unit: 2A}, output: {unit: 2A, bedrooms: 1, rent: 1450}}
        reply: Rent for 2A is $1,450, plus $35 pet rent, so $1,485 a month in total.

  - id: made-up-parking-fee
    turns:
      - user: How much is 3C, and is there parking?
        steps:
          - {name: unit_details, input: {unit: 3C}, output: {unit: 3C, bedrooms: 2, rent: 1895, parking: garage}}
        reply: Unit 3C is $1,895 a month. A garage space costs $120 a month.
      - user: The website says parking is included?
      - kind: manual
        reply: Sam from the office here. The website is right, parking is included with 3C. Sorry for the mix-up.

  - id: calendar-is-down
    turns:
      - user: Any tours on Friday for the studio?
        steps:
          - {name: open_slots, input: {unit: 1D}, error: calendar service timed out}
          - {name: open_slots, input: {unit: 1D}, error: calendar service timed out}
        reply: I can't reach our calendar right now. Could you try again a little later?

  - id: nothing-that-large
    feedback: {rating: down, comment: It could have offered me a three-bedroom or a waiting list.}
    turns:
      - user: Hello!
        reply: Hi there! How can I help you today?
      - user: Do you have anything with four bedrooms?
        steps:
          - {name: search_units, input: {bedrooms: 4}, output: []}
        reply: I'm afraid nothing like that is available at the moment.

  - id: credit-the-agent-chose
    turns:
      - user: The lift has been broken all week and I'm on the sixth floor. This is not okay.
        steps:
          - {name: issue_credit, input: {unit: 6A, amount: 75}, output: {status: issued, amount: 75}}
        reply: I'm sorry about the lift. I've put a $75 credit on your account.
      - user: That's not enough. I want to talk to a person.
        steps:
          - {name: hand_over_to_office, input: {reason: dispute about a credit}, output: queued}

  - id: quote-from-a-photo
    turns:
      - user: "[image] This is the flyer I got. Is the offer still on?"
        gaps: [the user sent an image, which was not recorded]
        reply: Yes, the $500 move-in discount on your flyer still applies.

  - id: hold-without-applying
    turns:
      - user: Can you keep 4B for me while I think it over?
        reply: I'm sorry, we cannot hold a unit without a completed application and a photo ID.

  - id: fuga-de-agua
    turns:
      - user: Hay una fuga de agua debajo del fregadero, apartamento 5E.
        steps:
          - {name: open_ticket, input: {unit: 5E, urgent: true}, output: {ticket: MT-20417, arrival: "14:45"}}
        reply: Abrí el aviso urgente MT-20417. El técnico llegará a las 14:45.

  - id: trace-never-came
    turns:
      - user: When is my lease up?
        trace: lost
        reply: Your lease ends on August 31.

  - id: checking-the-set-up
    is_test: true
    turns:
      - user: What is the application fee?
        reply: The application fee is $45 per adult.
