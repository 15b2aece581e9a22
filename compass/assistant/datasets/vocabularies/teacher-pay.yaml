# Facet -> tag -> the words for it. A question names a metric by its tags, in any order, and a follow-up swaps one.
measure:
  salary: [salary, pay, paid, paying, payer, earn, earning, earner, make, making, wage, compensation, paycheck, pay rate,
    pay scale, sal, income, base pay, base salary, teacher pay, scheduled salary, make a year, money]
  years: [years to, years until, years till, years does it take, years it takes, years would it take,
    years will it take, years needed, years required, how long, steps to, steps does it take, number of years, time to, yrs to, many years]
  premium: [premium, insurance cost, cost of insurance, plan cost]
  employer_share: [employer share, employer paid, paid by employer, paid by the employer, employer pay, employer cover,
    employer contribution, district cover, covered by the district, board cover, district share, share of the premium,
    percent of the premium, percentage of the premium]
degree:
  bachelors: [bachelor, bachelor degree, ba, bs, bach, undergraduate degree, undergrad, four year degree, college degree]
  masters: [master, mstr, master degree, ma, ms, m ed, mat, graduate degree, grad degree, advanced degree, grad school, graduate school]
  masters_30: [master 30, master plus 30, ma 30, ma plus 30, master 32, master plus 32, ma 32, ma plus 32, ms 30,
    master 30 32, ma 30 32, master plus 30 32, ma plus 30 32, master and 30, master degree plus 30, master with 30,
    30 32, plus 30, plus 32, 30 hours, 30 credits, 30 extra hours, 30 extra credits, 30 additional hours, 32 hours,
    32 credits, 30 additional credits, 32 additional credits, 32 additional hours, 32 extra hours, 32 extra credits, 30 credit hours,
    30 graduate hours, 30 more hours, 30 more credits, master and 32, master with 32, master degree and 30, master degree with 30]
step:
  start: [start, starting, starter, beginning, begin, beginner, entry, entry level, new teacher, new hire, newly hired,
    first year, 1st year, year one, year 1, rookie, newbie, novice, initial, step 1, step one, first step, base, minimum,
    min, floor, no experience, zero experience, zero years, 0 years, no years, no teaching experience, no prior experience,
    never taught, new grad, new graduate, fresh out of college, right out of college,
    straight out of college, out of college, out of school, brand new, start out, start off, starting out,
    bottom of the schedule, bottom of the scale, first job, out of the gate, day one, off the bat, first yr, 1st yr, first time teacher, bottom rung, first teaching job,
    low end, bottom end, opening]
  maximum: [maximum, max, mx, max out, maxed out, maxes out, top out, topped out, tops out, ceiling, cap, cap out, peak,
    top of the schedule, top of the scale, top of the salary schedule, top of the pay scale, top of the salary scale, top of the pay schedule, top end, high end, very top, at the top,
    top step, last step, final step, end of career, top of the lane, reach the top, hit the top, get to the top,
    top dollar, upper limit, upper end, how high, how far can, furthest, farthest, far end, highest they go, highest it goes, as high as it goes,
    lane end, column end, schedule end, scale end, lane stop, column stop, career end, end of the schedule, end of the lane]
  tenth_year: [10th year, tenth year, year 10, year ten, 10 years, ten years, 10 year, 10 yr, 10 yrs, ten yrs, yr 10, 10th yr, step 10, decade,
    10 years in, mid career]
insurance:
  health: [health, health insurance, hospitalization, medical, medical insurance, healthcare, health care, health plan]
  dental: [dental, dental insurance]
  vision: [vision, vision insurance]
  life: [life insurance]
insured:
  employee: [employee, single coverage, individual coverage, single plan]
  family: [family, family coverage, family plan, dependent]
