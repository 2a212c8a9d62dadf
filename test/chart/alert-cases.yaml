# For promtool test rules. Series have a sample a minute.
rule_files: [../../charts/warren/alerts.yaml]
tests:
  - name: parked messages raise one alert, which outlasts a change of leader and ends when they are gone
    interval: 1m
    input_series:
      - &operator {series: 'up{job="warren-operator"}', values: 1x140}
      - {series: 'warren_parked_messages{job="warren-broker", service="a", pod="a-0"}', values: 0x4 2x14 stale}
      - {series: 'warren_parked_messages{job="warren-broker", service="a", pod="a-1"}', values: _x22 2x17 0x20}
      - {series: 'rabbitmq_detailed_queue_messages_ready{job="warren-queues", queue="warren.parked"}', values: 2x39 0x20}
      - {series: 'rabbitmq_detailed_queue_consumers{job="warren-queues", queue="warren.parked"}', values: 0x60}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="WarrenMessagesParked", alertstate="firing"}', eval_time: 4m, exp_samples: []}
      - expr: count by (service) (ALERTS{alertname="WarrenMessagesParked", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{service="a"}', value: 1}]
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
      - {series: 'rabbitmq_detailed_queue_messages_ready{job="warren-queues", queue="orders"}', values: 2x20}
      - {series: 'rabbitmq_detailed_queue_consumers{job="warren-queues", queue="orders"}', values: 0x20}
      - {series: 'rabbitmq_detailed_queue_messages_ready{job="warren-queues", queue="consumed"}', values: 2x20}
      - {series: 'rabbitmq_detailed_queue_consumers{job="warren-queues", queue="consumed"}', values: 1x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="WarrenQueueHasNoConsumer", alertstate="firing"}', eval_time: 14m, exp_samples: []}
      - expr: count by (queue) (ALERTS{alertname="WarrenQueueHasNoConsumer", alertstate="firing"})
        eval_time: 16m
        exp_samples: [{labels: '{queue="orders"}', value: 1}]

  - name: a stream needs no consumer, unless one with a name is behind
    interval: 1m
    input_series:
      - *operator
      - {series: 'rabbitmq_detailed_queue_messages_ready{job="warren-queues", queue="log"}', values: 9x20}
      - {series: 'rabbitmq_detailed_queue_consumers{job="warren-queues", queue="log"}', values: 0x20}
      - {series: 'warren_stream_next_offset{job="warren-queues", queue="log"}', values: 9x20}
      - {series: 'warren_stream_consumer_lag{job="warren-queues", queue="log", consumer="behind"}', values: 2x20}
      - {series: 'warren_stream_consumer_running{job="warren-queues", queue="log", consumer="behind"}', values: 0x20}
      - {series: 'warren_stream_consumer_lag{job="warren-queues", queue="log", consumer="done"}', values: 0x20}
      - {series: 'warren_stream_consumer_running{job="warren-queues", queue="log", consumer="done"}', values: 0x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="WarrenQueueHasNoConsumer"}', eval_time: 16m, exp_samples: []}
      - {expr: 'ALERTS{alertname="WarrenStreamConsumerStopped", alertstate="firing"}', eval_time: 14m, exp_samples: []}
      - expr: count by (alertname, consumer) (ALERTS{alertname="WarrenStreamConsumerStopped", alertstate="firing"})
        eval_time: 16m
        exp_samples: [{labels: '{alertname="WarrenStreamConsumerStopped", consumer="behind"}', value: 1}]

  - name: a queue with only delayed messages needs no consumer
    interval: 1m
    input_series:
      - *operator
      - {series: 'rabbitmq_detailed_queue_messages{job="warren-queues", queue="reminders"}', values: 2x20}
      - {series: 'warren_queue_messages_delayed{job="warren-queues", queue="reminders"}', values: 2x20}
      - {series: 'rabbitmq_detailed_queue_messages_ready{job="warren-queues", queue="reminders"}', values: 0x20}
      - {series: 'rabbitmq_detailed_queue_consumers{job="warren-queues", queue="reminders"}', values: 0x20}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 20m, exp_samples: []}

  - name: a consumer timeout is told at once, and for ten minutes
    interval: 1m
    input_series:
      - {series: 'warren_messages_timed_out_total{job="warren-broker", service="a"}', values: 0x4 1x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="WarrenConsumersTimingOut"}', eval_time: 4m, exp_samples: []}
      - expr: count by (service) (ALERTS{alertname="WarrenConsumersTimingOut", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{service="a"}', value: 1}]
      - {expr: 'ALERTS{alertname="WarrenConsumersTimingOut"}', eval_time: 20m, exp_samples: []}

  - name: the memory for ids is told of before a single queue has used its share
    interval: 1m
    input_series:
      - {series: 'warren_deduplication_memory_bytes{job="warren-broker", pod="a-0"}', values: 50x9 70x10}
      - {series: 'warren_deduplication_memory_limit_bytes{job="warren-broker", pod="a-0"}', values: 100x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="WarrenDeduplicationMemoryNearLimit"}', eval_time: 9m, exp_samples: []}
      - expr: count by (pod) (ALERTS{alertname="WarrenDeduplicationMemoryNearLimit", alertstate="firing"})
        eval_time: 16m
        exp_samples: [{labels: '{pod="a-0"}', value: 1}]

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

  - name: a shovel that stays stopped or blocked is told, and one that reconnects is not
    interval: 1m
    input_series:
      - {series: 'rabbitmq_shovel_dynamic{job="warren-broker", service="a", status="running"}', values: 3x30}
      - {series: 'rabbitmq_shovel_dynamic{job="warren-broker", service="a", status="terminated"}', values: 1 1 0x5 1x7 0x14}
      - {series: 'warren_shovels_blocked{job="warren-broker", service="a"}', values: 0x15 1x14}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="WarrenShovelStopped", alertstate="firing"}', eval_time: 12m, exp_samples: []}
      - expr: count by (service) (ALERTS{alertname="WarrenShovelStopped", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{service="a"}', value: 1}]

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
      - {expr: 'ALERTS{alertname="WarrenQueuesNotScraped", alertstate="firing"}', eval_time: 4m, exp_samples: []}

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
      - {expr: 'ALERTS{alertname="WarrenDataDamaged"}', eval_time: 130m, exp_samples: []}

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

  - name: a scheduled backup is missed if it failed or never succeeded
    interval: 5m
    input_series:
      - {series: 'kube_cronjob_status_last_schedule_time{namespace="sound", cronjob="warren-backup"}', values: 500x40}
      - {series: 'kube_cronjob_status_last_successful_time{namespace="sound", cronjob="warren-backup"}', values: 100x2 600x37}
      - {series: 'kube_cronjob_status_last_schedule_time{namespace="failed", cronjob="warren-backup"}', values: 500x40}
      - {series: 'kube_cronjob_status_last_successful_time{namespace="failed", cronjob="warren-backup"}', values: 100x40}
      - {series: 'kube_cronjob_status_last_schedule_time{namespace="never", cronjob="warren-backup"}', values: 500x40}
      - {series: 'kube_cronjob_status_last_schedule_time{namespace="other", cronjob="postgres-backup"}', values: 500x40}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="WarrenBackupMissing", alertstate="firing"})
        eval_time: 130m
        exp_samples: [{labels: '{namespace="failed"}', value: 1}, {labels: '{namespace="never"}', value: 1}]
      - {expr: 'ALERTS{alertname="WarrenBackupMissing", namespace="sound"}', eval_time: 30m, exp_samples: []}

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
      - {expr: 'ALERTS{alertname="WarrenPanicContained"}', eval_time: 135m, exp_samples: []}

  - name: a pod that stays down is told, and one that restarts is not
    interval: 1m
    input_series:
      - {series: 'up{job="warren-broker", pod="down"}', values: 1 0x5 1x3}
      - {series: 'up{job="warren-broker", pod="restarts"}', values: 1 1 1 0 1x6}
    promql_expr_test:
      - expr: count by (pod) (ALERTS{alertname="WarrenBrokerDown", alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{pod="down"}', value: 1}]
      - {expr: 'ALERTS{alertname="WarrenBrokerDown", alertstate="firing"}', eval_time: 7m, exp_samples: []}

  - name: a broker that has lost its pods is told for an hour
    interval: 1m
    input_series:
      - {series: 'up{job="warren-broker", service="gone", pod="gone-0"}', values: 1x4 stale}
      - {series: 'up{job="warren-broker", service="runs", pod="runs-0"}', values: 1x70}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="WarrenBrokerMissing", alertstate="firing"}', eval_time: 7m, exp_samples: []}
      - expr: count by (service) (ALERTS{alertname="WarrenBrokerMissing", alertstate="firing"})
        eval_time: 9m
        exp_samples: [{labels: '{service="gone"}', value: 1}]
      - {expr: 'ALERTS{alertname="WarrenBrokerMissing", alertstate="firing"}', eval_time: 66m, exp_samples: []}

  - name: a broker without a leader is told, and a change of leader is not
    interval: 1m
    input_series:
      - {series: 'warren_cluster_is_leader{job="warren-broker", service="split", pod="split-0"}', values: 1 0x3 1x3}
      - {series: 'warren_cluster_is_leader{job="warren-broker", service="moves", pod="moves-0"}', values: 1 0x7}
      - {series: 'warren_cluster_is_leader{job="warren-broker", service="moves", pod="moves-1"}', values: 0 0 1x6}
    promql_expr_test:
      - expr: count by (service) (ALERTS{alertname="WarrenNoLeader", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{service="split"}', value: 1}]
      - {expr: 'ALERTS{alertname="WarrenNoLeader", alertstate="firing"}', eval_time: 6m, exp_samples: []}

  - name: a member that stays behind is told, and one that catches up is not
    interval: 1m
    input_series:
      - {series: 'warren_cluster_members{job="warren-broker", service="stuck"}', values: 3x15}
      - {series: 'warren_cluster_members_ready{job="warren-broker", service="stuck"}', values: 2x11 3x3}
      - {series: 'warren_cluster_members{job="warren-broker", service="rolls"}', values: 3x15}
      - {series: 'warren_cluster_members_ready{job="warren-broker", service="rolls"}', values: 2x5 3x9}
    promql_expr_test:
      - expr: count by (service) (ALERTS{alertname="WarrenMemberNotReady", alertstate="firing"})
        eval_time: 11m
        exp_samples: [{labels: '{service="stuck"}', value: 1}]
      - {expr: 'ALERTS{alertname="WarrenMemberNotReady", alertstate="firing"}', eval_time: 13m, exp_samples: []}

  - name: even a short alarm is told at once
    interval: 1m
    input_series:
      - {series: 'rabbitmq_alarms_memory_used_watermark{job="warren-broker", pod="a"}', values: 0 1 0x8}
      - {series: 'rabbitmq_alarms_free_disk_space_watermark{job="warren-broker", pod="a"}', values: 0x4 1 0x4}
    promql_expr_test:
      - expr: count by (pod) (ALERTS{alertname="WarrenMemoryAlarm", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{pod="a"}', value: 1}]
      - {expr: 'ALERTS{alertname="WarrenDiskAlarm", alertstate="firing"}', eval_time: 2m, exp_samples: []}
      - expr: count by (pod) (ALERTS{alertname="WarrenDiskAlarm", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{pod="a"}', value: 1}]
      - {expr: 'ALERTS{alertname="WarrenMemoryAlarm", alertstate="firing"}', eval_time: 6m, exp_samples: []}

  - name: a disk that is full in two hours is told, and one that lasts for days is not
    interval: 1m
    input_series:
      - {series: 'rabbitmq_disk_space_available_bytes{job="warren-broker", pod="fast"}', values: 12000-100x40}
      - {series: 'rabbitmq_disk_space_available_limit_bytes{job="warren-broker", pod="fast"}', values: 64x40}
      - {series: 'rabbitmq_disk_space_available_bytes{job="warren-broker", pod="slow"}', values: 12000-1x40}
      - {series: 'rabbitmq_disk_space_available_limit_bytes{job="warren-broker", pod="slow"}', values: 64x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="WarrenDiskFillingUp", alertstate="firing"}', eval_time: 25m, exp_samples: []}
      - expr: count by (pod) (ALERTS{alertname="WarrenDiskFillingUp", alertstate="firing"})
        eval_time: 35m
        exp_samples: [{labels: '{pod="fast"}', value: 1}]

  - name: file descriptors are told above four fifths of the limit
    interval: 1m
    input_series:
      - {series: 'rabbitmq_process_open_fds{job="warren-broker", pod="leaks"}', values: 81x12}
      - {series: 'rabbitmq_process_max_fds{job="warren-broker", pod="leaks"}', values: 100x12}
      - {series: 'rabbitmq_process_open_fds{job="warren-broker", pod="busy"}', values: 79x12}
      - {series: 'rabbitmq_process_max_fds{job="warren-broker", pod="busy"}', values: 100x12}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="WarrenFileDescriptorsNearLimit", alertstate="firing"}', eval_time: 9m, exp_samples: []}
      - expr: count by (pod) (ALERTS{alertname="WarrenFileDescriptorsNearLimit", alertstate="firing"})
        eval_time: 11m
        exp_samples: [{labels: '{pod="leaks"}', value: 1}]

  - name: a message that reaches no queue is told for five minutes
    interval: 1m
    input_series:
      - {series: 'rabbitmq_global_messages_unroutable_dropped_total{job="warren-broker", pod="drops"}', values: 0x2 1x10}
      - {series: 'rabbitmq_global_messages_unroutable_dropped_total{job="warren-broker", pod="long-ago"}', values: 7x13}
    promql_expr_test:
      - expr: count by (pod) (ALERTS{alertname="WarrenUnroutableMessagesDropped", alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{pod="drops"}', value: 1}]
      - {expr: 'ALERTS{alertname="WarrenUnroutableMessagesDropped", alertstate="firing"}', eval_time: 10m, exp_samples: []}

  - name: the operator is told of only when none of its pods answers
    interval: 1m
    input_series:
      - {series: 'up{job="warren-operator", pod="a"}', values: 0x20}
      - {series: 'up{job="warren-operator", pod="b"}', values: 1x9 0x10}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="WarrenOperatorDown", alertstate="firing"}', eval_time: 9m, exp_samples: []}
      - expr: count by (severity) (ALERTS{alertname="WarrenOperatorDown", alertstate="firing"})
        eval_time: 16m
        exp_samples: [{labels: '{severity="warning"}', value: 1}]
