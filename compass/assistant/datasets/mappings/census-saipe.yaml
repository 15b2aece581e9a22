name: census-saipe
title: Small Area Income and Poverty Estimates
publisher: U.S. Census Bureau
id: {scheme: nces, columns: {State FIPS Code: 2, District ID: 5}}
name_column: Name
state_column: State Postal Code
year_from: title
calendar_years: true
caveats:
  residents: These are estimates of residents, not counts of enrolled pupils.
metrics:
  population:
    label: total population
    column: Estimated Total Population
    unit: count
    noun: residents
    adds_up: true
    synonyms: [population, resident, people live, people, how many people, populous]
    caveats: residents
  children:
    label: population aged 5 to 17
    column: Estimated Population 5-17
    unit: count
    noun: children
    adds_up: true
    synonyms: [children, school age children, school age population, children aged 5 to 17, children 5 17]
    caveats: residents
  children_in_poverty:
    label: number of children aged 5 to 17 in poverty
    column: Estimated number of relevant children 5 to 17 years old in poverty*
    unit: count
    adds_up: true
    synonyms: [poverty, child poverty, children in poverty, poor children, kids in poverty, poor kids,
      children live in poverty, children living in poverty, children are in poverty]
    caveats: residents
