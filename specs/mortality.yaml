version: 1
title: Five-year mortality of lives over 50
audit:
  date: 2026-12-01
  purpose: >
    A pricing review: does a boosted challenger find anything that the Poisson GLM's
    rating factors miss? A sample report on public data.
  conclusion: >
    **Keep the GLM.** On lives held out from training, the boosted model is not clearly better, and the GLM's
    expected deaths are about 2% above the actual ones. The lives with high light chains are too few to show that
    the GLM is no worse for them, so review that group when more deaths are in.
  signoff: [Pricing actuary, Reviewer]

data:
  path: ../samples/mortality.csv
  id: life
  target: deaths
  exposure: years

features:
  deaths: {label: Deaths}
  years: {label: Years observed}
  age: {label: Age at entry, unit: years}
  sex: {label: Sex}
  kappa: {label: Kappa light chain, range: [0.3, 5]}
  lambda: {label: Lambda light chain, range: [0.5, 5]}
  creatinine: {label: Creatinine, range: [0.6, 2.5], missing_label: not measured}

# The two blood tests rise and fall together, so they share one relativity.
groups:
  Light chains: [kappa, lambda]

models:
  glm: {fit: sklearn.linear_model.PoissonRegressor, params: {alpha: 0, max_iter: 1000}, holdout: 0.3, label: GLM}
  boosted:
    fit: sklearn.ensemble.HistGradientBoostingRegressor
    params: {loss: poisson, max_iter: 100, learning_rate: 0.04, max_depth: 3, min_samples_leaf: 100}
    holdout: 0.3
    label: Boosted

output: {scale: log, label: Deaths per life-year}

instances:
  - {name: An older man, where: "sex == 'male' and age == 78"}
  - {name: A younger woman, where: "sex == 'female' and age == 55"}

comparisons:
  - {compare: models, title: Rating factors, features: [age, sex, kappa, lambda], instances: [An older man]}
  - {compare: population, features: [age, kappa]}
  - {compare: performance}

checks:
  - {check: monotone, feature: age, direction: increasing, models: [glm]}
  - {check: caveats, forbid: [worse-than-constant]}
  - {check: no-worse, than: boosted}
