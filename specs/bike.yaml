version: 1
title: Daily bike rentals in Washington, 2011
audit:
  purpose: >
    Why the rental forecast is high on some days and low on others, and how far the
    support vector machine in use agrees with three simpler or more flexible models.
  conclusion: >
    **Fit for days like those of 2011, but untested on another year.** The SVM follows the temperature above all, and
    has the smallest error of the four models on the days held out. There are only 91 of those, all from 2011.

data:
  path: ../samples/bike.csv
  id: date
  target: count

features:
  season: {label: Season, levels: [winter, spring, summer, autumn]}
  holiday: {label: Holiday}
  workday: {label: Working day}
  weather: {label: Weather}
  temp: {label: Temperature, unit: °C}
  humidity: {label: Humidity, unit: "%"}
  wind: {label: Wind speed, unit: km/h}
  count_2_days_before: {label: Rentals two days before}

models:
  svm: {fit: sklearn.svm.SVR, holdout: 0.25, label: SVM}
  linear: {fit: sklearn.linear_model.LinearRegression, holdout: 0.25, label: Linear}
  forest:
    fit: sklearn.ensemble.RandomForestRegressor
    params: {n_estimators: 100, min_samples_leaf: 3}
    holdout: 0.25
    label: Forest
  tree: {fit: sklearn.tree.DecisionTreeRegressor, params: {max_depth: 4}, holdout: 0.25, label: Tree}

output: {label: Predicted rentals}

instances:
  - {name: A winter day, id: 2011-01-20}
  - {name: A wet autumn day, id: 2011-10-12}

comparisons:
  - {compare: models, title: Four models on temperature, features: [temp], instances: [A winter day]}
  - {compare: features, instances: [A winter day]}
  - {compare: interaction, features: [temp, humidity], instances: [A wet autumn day]}
  - {compare: subsets, by: season, features: [temp]}
  - {compare: population, features: [temp, humidity]}
  - {compare: ale, features: [temp, count_2_days_before, season]}
  - {compare: pairs}
  - {compare: conditional, instances: [A winter day]}
