version: 1
title: Validation of the default model PD-8
audit:
  date: 2026-12-01
  purpose: >
    Is the saved model fit to decide loan applications? The limits are those that a validator might set
    in advance, and the checks that fail are left in. A sample report on public data, whose recorded
    scores were made with the model's own library.
  conclusion: >
    **Not yet fit for use.** PD-8 ranks later applications well and predicts the right number of bad loans, but it
    can decline someone for earning more, and it approves applicants under 25 too rarely. Retrain it with a
    monotone constraint on income, and review the gap by age.
  responses:
    - {code: drift, text: "Accepted. The model meets our limits for performance on the later sample."}
  details: {Model ID: PD-8, Owner: Retail risk}
  signoff: [Validator, Model owner]

data:
  path: ../samples/scored.csv
  id: application
  target: bad
  features: [seniority, home, time, records, job, expenses, income, assets, amount, price]

samples:
  development: {where: "part == 'development'"}
  validation: {where: "part == 'validation'"}

features:
  bad: {label: Bad loan}
  seniority: {label: Time in job, unit: years, reason: Too short a time in the job}
  home: {label: Housing, missing_label: not provided}
  time: {label: Loan term, unit: months}
  records: {label: Arrears on record, fixed: true}
  job: {label: Employment, missing_label: not provided}
  expenses: {label: Expenses}
  income: {label: Income, range: [0, 500], missing_label: not provided}
  assets: {label: Assets, range: [0, 40000], missing_label: not provided}
  amount: {label: Loan amount, change: down}
  price: {label: Price of the goods}
  age: {label: Age, unit: years}
  marital: {label: Marital status}
constraints: ["amount <= price"]

# The saved model runs no code, and every row's prediction must match the score on record.
models:
  champion: {path: ../samples/default-model.txt, scores: recorded_pd, label: PD-8}
  benchmark: {fit: sklearn.linear_model.LogisticRegression, train: {sample: development}, label: Benchmark}

output: {class: 1, label: Default probability}
decision: {cutoff: 0.5, above: Declined, below: Approved, adverse: above}

instances:
  - {where: "part == 'validation' and champion >= 0.5", pick: random}

comparisons:
  - {compare: performance, samples: [development, validation]}
  - {compare: drift, from: development, to: validation, models: [champion]}
  - {compare: disparity, by: age, cuts: [25, 40], against: 40 and over, sample: validation, models: [champion]}
  - {compare: challenger, sample: validation}

checks:
  - {check: performance, metric: auc, min: 0.75, sample: validation, models: [champion]}
  - {check: performance, metric: actual-over-expected, min: 0.9, max: 1.1, sample: validation, models: [champion]}
  - {check: drift, from: development, to: validation, max: 0.1, models: [champion]}
  - {check: disparity, by: age, cuts: [25, 40], against: 40 and over, min: 0.8, sample: validation, models: [champion]}
  - {check: unused, features: [age, marital], models: [champion]}
  - {check: monotone, feature: income, direction: decreasing, tolerance: 0.01, models: [champion]}
  - {check: swaps, max: 0.1, sample: validation}
