# `prefect deploy --all` makes these two deployments. Start `securefedyj coordinator serve` first: it makes the
# work pool, and it is what carries out their runs.
name: securefedyj
pull: []  # nothing is ever fetched: every site runs the code installed there

deployments:
  - name: fit
    entrypoint: securefedyj.flows.fit
    parameters:  # the terms of every scheduled run: `recipe`, `columns`, `exclude`, `standardize`, `exact`
      dataset: train
    schedules:
      - slug: nightly
        cron: "0 2 * * *"
        timezone: UTC
        active: false  # switch it on here, or on the deployment's page
    work_pool:
      name: securefedyj

  - name: apply
    entrypoint: securefedyj.flows.apply
    work_pool:
      name: securefedyj
