name: illinois-teacher-salaries
title: Illinois Teacher Salary Study
publisher: Illinois State Board of Education
url: https://www.isbe.net/Pages/TeacherSalaryStudy.aspx
state: Illinois
id: {scheme: rcdt, columns: {RCDT Code: 11}}
name_column: District Name
year_from: file_name
symbols: {NULL: not_addressed}
facets: teacher-pay
caveats:
  pension: Some schedules include pension (TRS) contributions and others do not, so salaries are not strictly like for like.

# Names in common use that the file's own names do not hold.
aliases:
  15016299025: [CPS, Chicago Public Schools]
  31045046022: [Elgin, Elgin Area U-46]
  19022200026: [Wheaton 200, Wheaton Warrenville 200]
  19022201026: [Westmont 201]
  24047308026: [Oswego 308]
  31045300026: [Algonquin 300, Carpentersville 300]
  17064005026: [Normal Unit 5, Unit 5]
  05016211017: [Palatine Township High School 211]
  05016062004: [Des Plaines 62]
  05016202017: [ETHS]
  06016200013: [OPRF]
  34049113017: [Highland Park Township High School 113]
  19022204026: [IPSD 204]
  04101205025: [RPS 205]

# Where a question fits several metrics, the first one here is the default.
metrics:
  ba_start:
    label: starting salary with a bachelor's degree
    column: Bachelor's Beginning Salary
    tags: [salary, bachelors, start]
    unit: dollars
    symbols: {0: not_addressed}
    plausible: [20000, 250000]
    caveats: pension
  ma_start:
    label: starting salary with a master's degree
    column: Master's Beginning Salary
    tags: [salary, masters, start]
    unit: dollars
    symbols: {0: not_addressed}
    plausible: [20000, 250000]
    caveats: pension
  ma30_start:
    label: starting salary with a master's plus 30-32 hours
    column: Master's 30-32+ Beginning Salary
    tags: [salary, masters_30, start]
    unit: dollars
    symbols: {0: not_addressed}
    plausible: [20000, 250000]
    caveats: pension
  top_salary:
    label: highest scheduled salary
    column: Highest Scheduled Salary
    tags: [salary, maximum]
    synonyms: [highest scheduled, top scheduled, highest possible salary, highest salary on the schedule, highest on the schedule]
    unit: dollars
    symbols: {0: not_addressed}
    plausible: [20000, 250000]
    caveats: pension
  ba_max:
    label: maximum salary with a bachelor's degree
    column: Bachelor's Maximum Salary
    tags: [salary, bachelors, maximum]
    unit: dollars
    symbols: {0: not_addressed}
    plausible: [20000, 250000]
    caveats: pension
  ma_max:
    label: maximum salary with a master's degree
    column: Master's Maximum Salary
    tags: [salary, masters, maximum]
    unit: dollars
    symbols: {0: not_addressed}
    plausible: [20000, 250000]
    caveats: pension
  ma30_max:
    label: maximum salary with a master's plus 30-32 hours
    column: Master's 30-32+ Maximum Salary
    tags: [salary, masters_30, maximum]
    unit: dollars
    symbols: {0: not_addressed}
    plausible: [20000, 250000]
    caveats: pension
  ma_tenth_year:
    label: 10th-year salary with a master's degree
    column: Masters 10th Year Salary
    tags: [salary, masters, tenth_year]
    unit: dollars
    symbols: {0: not_addressed}
    plausible: [20000, 250000]
    caveats: pension
  top_longevity:
    label: highest scheduled salary with longevity pay
    column: Longevity Highest Scheduled Salary Maximum
    synonyms: [highest scheduled salary with longevity, top salary with longevity, max with longevity, longevity maximum]
    unit: dollars
    symbols: {0: not_addressed}
    plausible: [20000, 250000]
    caveats: pension
    optional: true
  ba_longevity:
    label: bachelor's maximum with longevity pay
    column: Longevity Bachelors Maximum
    synonyms: [bachelor's maximum with longevity, bachelor's max with longevity, BA max with longevity, longevity bachelor's maximum]
    unit: dollars
    symbols: {0: not_addressed}
    plausible: [20000, 250000]
    caveats: pension
    optional: true
  ma_longevity:
    label: master's maximum with longevity pay
    column: Longevity Masters Maximum
    synonyms: [master's maximum with longevity, master's max with longevity, MA max with longevity, longevity master's maximum]
    unit: dollars
    symbols: {0: not_addressed}
    plausible: [20000, 250000]
    caveats: pension
    optional: true
  top_years:
    label: time to reach the highest scheduled salary
    column: Years to Highest Scheduled Salary
    tags: [years, maximum]
    synonyms: [time to reach the highest scheduled salary, years to reach the highest scheduled salary, years to the highest scheduled salary]
    unit: count
    noun: years
    symbols: {0: not_addressed}
    optional: true
  ba_years:
    label: time to reach the bachelor's maximum
    column: Bachelor's Years to Max
    tags: [years, bachelors, maximum]
    unit: count
    noun: years
    symbols: {0: not_addressed}
    optional: true
  ma_years:
    label: time to reach the master's maximum
    column: Master's Years to Max
    tags: [years, masters, maximum]
    unit: count
    noun: years
    symbols: {0: not_addressed}
    optional: true
  ma30_years:
    label: time to reach the master's plus 30-32 maximum
    column: Master's 30-32+ Years to Max
    tags: [years, masters_30, maximum]
    unit: count
    noun: years
    symbols: {0: not_addressed}
    optional: true

  enrollment_band:
    label: enrollment range
    column: Enrollment Range
    unit: band
    noun: students
    role: size
    synonyms: [enrollment, enrolment, enrollment band, enrollment size, enroll, student, pupil, kid, size,
      size band, size category, how big, how large]
    values:
      Under 500: {high: 499, synonyms: [small district, smallest district, tiny district, tiniest district, small ones,
        smallest ones, smallest enrollment, smallest size, small school district, smallest school district]}
      500-999: {low: 500, high: 999}
      1,000-2,999: {low: 1000, high: 2999}
      3,000-5,999: {low: 3000, high: 5999}
      6,000-11,999: {low: 6000, high: 11999}
      12,000 and over: {low: 12000, synonyms: [large district, largest district, big district, biggest district, big ones,
        biggest ones, largest ones, largest enrollment, largest size, large school district, largest school district,
        biggest school district, big school district, huge district]}
  union:
    label: union affiliation
    column: Local Affiliation
    unit: text
    synonyms: [union, affiliation, affiliated, affiliate, local affiliation, teacher union, unionized, represented, represent]
    values:
      IEA-NEA: {synonyms: [IEA, NEA, Illinois Education Association, National Education Association]}
      IFT-AFT: {synonyms: [IFT, AFT, Illinois Federation of Teachers, American Federation of Teachers]}
      Independent: {synonyms: [independent union, independent local]}
  district_type:
    label: district type
    column: RCDT Code
    unit: text
    role: type
    synonyms: [type, type of district, kind of district]
    # Read from the code, whose last two digits give the type. Charter schools have district numbers from 900.
    values:
      charter school: {pattern: '^\d{5}9\d\d', unusual: true, synonyms: [charter]}
      career center: {pattern: '4\d$', unusual: true, synonyms: [vocational center, career centre, vocational]}
      cooperative: {pattern: '[68]\d$', unusual: true, synonyms: [coop, co op, co ops, special education cooperative, special ed coop, special ed co op]}
      elementary district: {pattern: '0\d$', synonyms: [elementary, elementary school, elementary school district, k 8 district, grade school district]}
      high school district: {pattern: '1\d$', synonyms: [high school, hs district]}
      unit district: {pattern: '2\d$', synonyms: [unit school district, k 12 district]}
  salary_program:
    label: salary program
    column: Salary Program
    unit: text
    synonyms: [salary policy]
    values:
      Salary Schedule: {synonyms: [have a salary schedule, has a salary schedule, use a salary schedule, with a salary schedule]}
      Policy No Schedule: {synonyms: [policy but no schedule, policy but no salary schedule]}
      No Policy & No Schedule: {synonyms: [no policy and no schedule, neither a policy nor a schedule]}

  sick_leave_bank:
    label: sick leave bank
    column: Sick Leave Bank
    unit: yes_no
    only_yes: true
    synonyms: [sick bank, sick day bank, leave bank, sick leave pool, sick time bank, bank sick days, bank sick leave]
  severance:
    label: severance pay
    column: Severance Pay
    unit: yes_no
    only_yes: true
    synonyms: [severance, severance package]
  early_retirement:
    label: early retirement program
    column: Early Retirement Program
    unit: yes_no
    only_yes: true
    synonyms: [early retirement, retire early, retirement incentive, early retirement incentive]
  merit_pay:
    label: merit or performance pay
    column: Salary Program (Merit or Performance)
    unit: yes_no
    only_yes: true
    synonyms: [merit, merit pay, performance pay, pay for performance, performance based pay, merit based pay, merit or performance]
  reimbursement:
    label: direct reimbursement for expenses
    column: Direct Reimbursement for Expenses
    unit: yes_no
    only_yes: true
    synonyms: [reimbursement, reimburse, expense reimbursement, reimburse expenses, direct reimbursement]
  paid_leave:
    label: leave with pay
    column: Leave with Pay
    unit: yes_no
    only_yes: true
    synonyms: [paid leave]
  long_sick_leave:
    label: sick leave beyond 80 days
    column: Sick Leave > 80 Days
    unit: yes_no
    only_yes: true
    synonyms: [sick leave over 80 days, more than 80 days of sick leave, more than 80 sick days, sick leave > 80 days]
  written_agreement:
    label: signed written agreement
    column: Signed Written Agreement
    unit: yes_no
    synonyms: [written agreement, signed agreement, signed contract, written contract, collective bargaining agreement, cba]
    optional: true
  pension_included:
    label: pension (TRS) money included in the salary schedule
    column: Teacher Retirement System Monies Included in Salary Schedule
    unit: yes_no
    synonyms: [include trs, trs included, include pension, pension included, include retirement, includes the pension,
      trs in the schedule, trs in the salary schedule, trs is included, pension is included,
      trs into the schedule, trs into the salary schedule, trs built into, trs money included, trs contribution included,
      retirement contribution included, pension contribution included, trs baked in, trs folded into, trs counted in]
    optional: true
  fair_share:
    label: fair share provision
    column: Does Contract Contain Fair Share Provision?
    unit: yes_no
    symbols: {1: yes, 2: no}
    synonyms: [fair share, fair share clause, agency fee]
    optional: true
  longevity_pay:
    label: longevity pay
    column: Longevity Pay Provided by Contract?
    unit: yes_no
    symbols: {1: yes, 2: no}
    synonyms: [longevity, longevity bonus]
    optional: true

  board_paid_pension:
    label: board-paid pension (TRS) percentage
    column: Percentage of Board Paid TRS (Part D)
    unit: percent
    synonyms: [trs, pension, board paid trs, board paid pension, pension pickup, trs pickup, trs contribution,
      pension contribution, retirement contribution, trs percentage, board pay]
    optional: true
  personal_days:
    label: paid personal leave
    column: Days Personal, Business or Emergency Leave w/Pay
    unit: count
    noun: days
    symbols: {U: unlimited}
    synonyms: [personal day, personal leave, personal leave day, days of personal leave, paid personal day, emergency leave]
    optional: true
  sick_leave_accumulation:
    label: sick leave accumulation
    column: Days Sick Leave Acc*lation Beyond 180 Days
    unit: count
    noun: days
    symbols: {U: unlimited}
    synonyms: [sick day accumulation, accumulate sick leave, accumulate sick day, accumulated sick leave, accumulated sick day,
      sick leave cap, sick day cap, accumulation, accumulate]
    optional: true
  contract_expiry:
    label: contract expiration
    column: Expiration Date of Contract
    unit: month
    synonyms: [expire, expiring, expiration, expiration date, expiry, contract end, contract run out, contract up]
    optional: true
  top_salary_degree:
    label: education needed for the highest salary
    column: Education Level Required to Reach Highest Salary
    unit: text
    synonyms: [education level, education required, degree required]
    optional: true

  health_employee_premium:
    label: annual health insurance premium for an employee
    column: Annual Hospitalization Insurance Premium for Employee
    tags: [premium, health, employee]
    unit: dollars
    symbols: {0: not_addressed}
    optional: true
  health_employee_share:
    label: employer's share of employee health insurance
    column: Percentage of Employee Hospitalization Insurance Paid by Employer
    tags: [employer_share, health, employee]
    unit: percent
    optional: true
  health_family_premium:
    label: annual health insurance premium for a family
    column: Annual Hospitalization Insurance Premium for Family
    tags: [premium, health, family]
    unit: dollars
    symbols: {0: not_addressed}
    optional: true
  health_family_share:
    label: employer's share of family health insurance
    column: Percentage of Family Hospitalization Insurance Paid by Employer
    tags: [employer_share, health, family]
    unit: percent
    optional: true
  dental_employee_premium:
    label: annual dental insurance premium for an employee
    column: Annual Dental Premium for Employee
    tags: [premium, dental, employee]
    unit: dollars
    symbols: {0: not_addressed}
    optional: true
  dental_employee_share:
    label: employer's share of employee dental insurance
    column: Percentage of Employee Dental Paid by Employer
    tags: [employer_share, dental, employee]
    unit: percent
    optional: true
  dental_family_premium:
    label: annual dental insurance premium for a family
    column: Annual Dental Premium for Family
    tags: [premium, dental, family]
    unit: dollars
    symbols: {0: not_addressed}
    optional: true
  dental_family_share:
    label: employer's share of family dental insurance
    column: Percentage of Family Dental Paid by Employer
    tags: [employer_share, dental, family]
    unit: percent
    optional: true
  vision_employee_premium:
    label: annual vision insurance premium for an employee
    column: Annual Vision Insurance Premium for Employee
    tags: [premium, vision, employee]
    unit: dollars
    symbols: {0: not_addressed}
    optional: true
  vision_employee_share:
    label: employer's share of employee vision insurance
    column: Percentage of Employee Vision Insurance Paid by Employer
    tags: [employer_share, vision, employee]
    unit: percent
    optional: true
  vision_family_premium:
    label: annual vision insurance premium for a family
    column: Annual Vision Insurance Premium for Family
    tags: [premium, vision, family]
    unit: dollars
    symbols: {0: not_addressed}
    optional: true
  vision_family_share:
    label: employer's share of family vision insurance
    column: Percentage of Family Vision Insurance Paid by Employer
    tags: [employer_share, vision, family]
    unit: percent
    optional: true
  life_employee_premium:
    label: annual life insurance premium for an employee
    column: Annual Life Insurance Premium for Employee
    tags: [premium, life, employee]
    unit: dollars
    symbols: {0: not_addressed}
    optional: true
  life_employee_share:
    label: employer's share of employee life insurance
    column: Percentage of Employee Life Insurance Paid by Employer
    tags: [employer_share, life, employee]
    unit: percent
    optional: true
  life_family_premium:
    label: annual life insurance premium for a family
    column: Annual Life Insurance Premium for Family
    tags: [premium, life, family]
    unit: dollars
    symbols: {0: not_addressed}
    optional: true
  life_family_share:
    label: employer's share of family life insurance
    column: Percentage of Family Life Insurance Paid by Employer
    tags: [employer_share, life, family]
    unit: percent
    optional: true
