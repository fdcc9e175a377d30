version: 1
title: Five declined loan applications
audit:
  date: 2026-12-01
  purpose: >
    Do the champion's reasons for declining hold up against a challenger, another
    reference and the lending policy? A sample report on public data. Its checks are
    examples that were chosen to pass, and are no validation of either model.
  conclusion: >
    **Fit to explain these declines, but review A-2268 by hand.** It lies right on the cutoff, and the challenger
    would approve it. Against applicants who were just approved, the reasons hold for all but A-1480.
  details: {Model ID: PD-7, Owner: Retail risk}
  signoff: [Validator, Model owner]

data:
  path: ../samples/credit.csv
  id: application
  target: status

features:
  seniority: {label: Time in job, unit: years}
  home: {label: Housing, missing_label: not provided}
  time: {label: Loan term, unit: months}
  age: {label: Age, unit: years, fixed: true}
  marital: {label: Marital status, fixed: true}
  records: {label: Arrears on record, fixed: true}
  job: {label: Employment, missing_label: not provided}
  expenses: {label: Expenses}
  income: {label: Income, range: [0, 500], missing_label: not provided}
  assets: {label: Assets, range: [0, 40000], missing_label: not provided}
  debt: {label: Debt, range: [0, 10000], missing_label: not provided}
  amount: {label: Loan amount}
  price: {label: Price of the goods}
constraints:
  - "amount <= price"
  - "seniority <= age - 10"

models:
  champion:
    fit: sklearn.ensemble.HistGradientBoostingClassifier
    params: {max_iter: 150, learning_rate: 0.05, max_depth: 4}
    holdout: 0.25
    label: Champion
  challenger: {fit: sklearn.linear_model.LogisticRegression, holdout: 0.25, label: Challenger}

output: {class: bad, label: Default probability}
decision: {cutoff: 0.5, above: Declined, below: Approved, adverse: above, reasons: 4}

instances:
  # From barely declined to firmly so. {where: "champion >= 0.5", pick: spread, count: 5} picks such a set.
  - {id: A-2268}
  - {id: A-2449}
  - {id: A-2807}
  - {id: A-1480}
  - {id: A-1883}

comparisons:
  - compare: references
    title: Against those just approved
    references: {just approved: {where: "0.4 <= champion < 0.5"}}
  - {compare: population, features: [income, seniority]}
  - {compare: ale, features: [amount, price, seniority, home]}
  - {compare: pairs}
  - {compare: conditional, instances: [A-2449]}

# These show how checks are written, and two are aimed at the one model that passes them.
# Three judge only the five applications; without `rows` they would judge every row.
# They are no validation: validation.yaml asks what a validator would, and shows what fails.
checks:
  - {check: monotone, feature: income, direction: decreasing, models: [challenger]}
  - {check: not-a-reason, features: [age, marital], models: [champion], rows: instances}
  - {check: contribution, feature: age, max: 0.05, rows: instances}
  - {check: agreement, max: 0.45, rows: instances}
  - {check: caveats, forbid: [nondeterministic-model, version-mismatch, imprecise]}

report: {top: 13}
