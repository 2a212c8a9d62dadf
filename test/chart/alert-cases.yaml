# For promtool test rules. Series have a sample a minute.
rule_files: [../../charts/warren/alerts.yaml]
tests:
  - name: parked messages raise one alert, which outlasts a change of leader and ends when they are gone
    interval: 1m
    input_series:
      - &operator {series: 'up{job="warren-operator"}', values: 1x140}
      - {series: 'warren_parked_messages{job="warren-broker", service="a", pod="a-0"}', values: 0x4 2x14 stale}
      - {series: 'warren_parked_messages{job="warren-broker", service="a", pod="a-1"}', values: _x22 2x17 0x20}
      - {series: 'rabbitmq_detailed_queue_messages{job="warren-queues", queue="warren.parked"}', values: 2x39 0x20}
      - {series: 'rabbitmq_detailed_queue_consumers{job="warren-queues", queue="warren.parked"}', values: 0x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 4m, exp_samples: []}
      - expr: count by (alertname, alertstate) (ALERTS)
        eval_time: 5m
        exp_samples: &parked [{labels: '{alertname="WarrenMessagesParked", alertstate="firing"}', value: 1}]
      - {expr: "count by (alertname, alertstate) (ALERTS)", eval_time: 21m, exp_samples: *parked}
      - {expr: "count by (alertname, alertstate) (ALERTS)", eval_time: 23m, exp_samples: *parked}
      - {expr: ALERTS, eval_time: 46m, exp_samples: []}

  - name: another queue without a consumer still raises its alert
    interval: 1m
    input_series:
      - *operator
      - {series: 'rabbitmq_detailed_queue_messages{job="warren-queues", queue="orders"}', values: 2x20}
      - {series: 'rabbitmq_detailed_queue_consumers{job="warren-queues", queue="orders"}', values: 0x20}
    promql_expr_test:
      - expr: count by (alertname, alertstate) (ALERTS)
        eval_time: 16m
        exp_samples: [{labels: '{alertname="WarrenQueueHasNoConsumer", alertstate="firing"}', value: 1}]

  - name: a vhost that is blocked on and off raises one alert, and a moment's block none
    interval: 1m
    input_series:
      - {series: 'warren_vhosts_blocked{job="warren-broker", service="a", reason="max-bytes"}', values: 1 0 1 0 1 0 1 0x10}
      - {series: 'warren_vhosts_blocked{job="warren-broker", service="a", reason="disk"}', values: 0 1 0x15}
    promql_expr_test:
      - expr: count by (reason) (ALERTS{alertname="WarrenVhostBlocked", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{reason="max-bytes"}', value: 1}]
      - {expr: 'ALERTS{alertname="WarrenVhostBlocked"}', eval_time: 10m, exp_samples: []}

  - name: a dropped import is told at once
    interval: 1m
    input_series:
      - {series: 'warren_imported_messages_dropped_total{job="warren-broker", service="a"}', values: 0x4 3x20}
    promql_expr_test:
      - expr: count by (service) (ALERTS{alertname="WarrenImportedMessagesDropped", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{service="a"}', value: 1}]
      - {expr: 'ALERTS{alertname="WarrenImportedMessagesDropped"}', eval_time: 20m, exp_samples: []}

  - name: a refused scrape of the queues is told, unless the whole pod is down
    interval: 1m
    input_series:
      - {series: 'up{job="warren-broker", pod="refusing"}', values: 1x10}
      - {series: 'up{job="warren-queues", pod="refusing"}', values: 0x10}
      - {series: 'up{job="warren-broker", pod="down"}', values: 0x10}
      - {series: 'up{job="warren-queues", pod="down"}', values: 0x10}
    promql_expr_test:
      - expr: count by (pod) (ALERTS{alertname="WarrenQueuesNotScraped", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{pod="refusing"}', value: 1}]

  - name: damage is told once for each pod, however it became known
    interval: 1m
    input_series:
      - *operator
      - {series: 'warren_store_damaged_files{job="warren-broker", pod="sound"}', values: 0x130}
      - {series: 'warren_messages_damaged_total{job="warren-broker", pod="sound"}', values: 0x130}
      - {series: 'warren_store_damaged_files{job="warren-broker", pod="restarted"}', values: 1x119 0x10}
      - {series: 'warren_messages_damaged_total{job="warren-broker", pod="restarted"}', values: 0x130}
      - {series: 'warren_store_damaged_files{job="warren-broker", pod="early"}', values: 1x9 0x120}
      - {series: 'warren_messages_damaged_total{job="warren-broker", pod="early"}', values: 1x130}
      - {series: 'warren_store_damaged_files{job="warren-broker", pod="unsaved"}', values: 0x130}
      - {series: 'warren_messages_damaged_total{job="warren-broker", pod="unsaved"}', values: 0x61 1x68}
    promql_expr_test:
      - expr: count by (pod) (ALERTS{alertname="WarrenDataDamaged", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{pod="restarted"}', value: 1}, {labels: '{pod="early"}', value: 1}]
      - expr: count by (pod) (ALERTS{alertname="WarrenDataDamaged", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{pod="restarted"}', value: 1}, {labels: '{pod="early"}', value: 1}]
      - expr: count by (pod) (ALERTS{alertname="WarrenDataDamaged", alertstate="firing"})
        eval_time: 100m
        exp_samples: [{labels: '{pod="restarted"}', value: 1}, {labels: '{pod="unsaved"}', value: 1}]
      - {expr: ALERTS, eval_time: 130m, exp_samples: []}

  - name: damage is told for a day, and again when there is more
    interval: 5m
    input_series:
      - {series: 'warren_store_damaged_files{job="warren-broker", pod="once"}', values: 1x320}
      - {series: 'warren_store_damaged_files{job="warren-broker", pod="twice"}', values: 1x299 2x20}
    promql_expr_test:
      - expr: count by (pod) (ALERTS{alertname="WarrenDataDamaged", alertstate="firing"})
        eval_time: 23h
        exp_samples: [{labels: '{pod="once"}', value: 1}, {labels: '{pod="twice"}', value: 1}]
      - expr: count by (pod) (ALERTS{alertname="WarrenDataDamaged", alertstate="firing"})
        eval_time: 26h
        exp_samples: [{labels: '{pod="twice"}', value: 1}]

  - name: a panic is told for an hour, also one from before the first scrape
    interval: 1m
    input_series:
      - *operator
      - {series: 'warren_panics_total{job="warren-broker", pod="sound"}', values: 0x140}
      - {series: 'warren_panics_total{job="warren-broker", pod="early"}', values: 1x140}
      - {series: 'warren_panics_total{job="warren-broker", pod="late"}', values: 0x69 1x70}
    promql_expr_test:
      - expr: count by (pod) (ALERTS{alertname="WarrenPanicContained", alertstate="firing"})
        eval_time: 1m
        exp_samples: [{labels: '{pod="early"}', value: 1}]
      - expr: count by (pod) (ALERTS{alertname="WarrenPanicContained", alertstate="firing"})
        eval_time: 71m
        exp_samples: [{labels: '{pod="late"}', value: 1}]
      - {expr: ALERTS, eval_time: 135m, exp_samples: []}
