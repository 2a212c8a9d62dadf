# A Prometheus rule file. It expects the jobs that the chart's ServiceMonitors make: warren-broker, warren-queues
# and warren-operator.
groups:
  - name: warren-broker
    rules:
      - alert: WarrenBrokerDown
        expr: up{job="warren-broker"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A broker pod does not answer.
          description: "{{ $labels.namespace }}/{{ $labels.pod }} cannot be scraped. Read its log and its events."
      - alert: WarrenBrokerMissing
        # A pod that is not scheduled has no address, so it is not down but absent.
        expr: |
          count by (namespace, service) (last_over_time(up{job="warren-broker"}[1h]))
            unless count by (namespace, service) (up{job="warren-broker"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: A broker that ran within the last hour has no pod.
          description: "{{ $labels.namespace }}/{{ $labels.service }} has no pod. Unless its Broker was deleted, read that Broker's status."
      - alert: WarrenNoLeader
        expr: max by (namespace, service) (warren_cluster_is_leader{job="warren-broker"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A replicated broker has no leader, and serves nobody.
          description: "No pod of {{ $labels.namespace }}/{{ $labels.service }} leads. Its Broker's status says who is missing."
      - alert: WarrenMemberNotReady
        expr: max by (namespace, service) (warren_cluster_members{job="warren-broker"} - warren_cluster_members_ready{job="warren-broker"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A replicated broker runs without some of its members.
          description: "{{ $labels.namespace }}/{{ $labels.service }} lacks {{ $value }} of its members. Its Broker's status says why."
      - alert: WarrenMemoryAlarm
        expr: max_over_time(rabbitmq_alarms_memory_used_watermark{job="warren-broker"}[2m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A broker blocks publishers for want of memory.
          description: "{{ $labels.namespace }}/{{ $labels.pod }} is at its memory limit. Raise the Broker's resources."
      - alert: WarrenDiskAlarm
        expr: max_over_time(rabbitmq_alarms_free_disk_space_watermark{job="warren-broker"}[2m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A broker blocks publishers for want of disk space.
          description: "The volume of {{ $labels.namespace }}/{{ $labels.pod }} is full. Drain its queues, or raise the Broker's storage.size."
      - alert: WarrenVhostBlocked
        # It looks back, since a vhost at its limit is let go and blocked again as its consumers make room.
        expr: max by (namespace, service, reason) (max_over_time(warren_vhosts_blocked{job="warren-broker"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A broker blocks the publishers of a vhost that holds too much.
          description: >-
            {{ $labels.namespace }}/{{ $labels.service }} blocks vhosts for {{ $labels.reason }}: {{ $value }}. The web page's overview
            and the broker's log name them. Drain their queues, or raise their limit or the Broker's storage.size or memory.
      - alert: WarrenShovelStopped
        expr: >-
          sum by (namespace, service) (rabbitmq_shovel_dynamic{job="warren-broker", status!="running"})
          + sum by (namespace, service) (warren_shovels_blocked{job="warren-broker"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A shovel moves no messages, so they pile up in its source.
          description: "{{ $labels.namespace }}/{{ $labels.service }} has shovels that are stopped or blocked: {{ $value }}. The web page's list of shovels says why."
      - alert: WarrenImportedMessagesDropped
        expr: sum by (namespace, service) (increase(warren_imported_messages_dropped_total{job="warren-broker"}[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Messages for an importing vhost are dropped, as a limit on its warren.parked turns them away.
          description: "The log of {{ $labels.namespace }}/{{ $labels.service }} names the queue. Drain that vhost, or lift the limit on its warren.parked."
      - alert: WarrenDiskFillingUp
        expr: |
          predict_linear(rabbitmq_disk_space_available_bytes{job="warren-broker"}[1h], 6 * 3600)
            < rabbitmq_disk_space_available_limit_bytes{job="warren-broker"}
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A broker's volume will be full within six hours.
          description: "The volume of {{ $labels.namespace }}/{{ $labels.pod }} is filling up. Find the queue that grows, or raise the Broker's storage.size."
      - alert: WarrenFileDescriptorsNearLimit
        expr: rabbitmq_process_open_fds{job="warren-broker"} / rabbitmq_process_max_fds{job="warren-broker"} > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A broker is running out of file descriptors.
          description: "{{ $labels.namespace }}/{{ $labels.pod }} uses {{ $value | humanizePercentage }} of them. Look for a client that leaks connections."
      - alert: WarrenUnroutableMessagesDropped
        expr: sum by (namespace, pod) (increase(rabbitmq_global_messages_unroutable_dropped_total{job="warren-broker"}[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Messages that match no binding are being dropped.
          description: "{{ $labels.namespace }}/{{ $labels.pod }} dropped messages that reached no queue. Add a Binding or an alternate exchange."
      - alert: WarrenMessagesParked
        # It looks back over a restart or a change of leader, which leaves the messages where they are.
        expr: max by (namespace, service) (max_over_time(warren_parked_messages{job="warren-broker"}[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Messages that would have been dropped wait in warren.parked.
          description: >-
            {{ $labels.namespace }}/{{ $labels.service }} has parked messages: {{ $value }}. `kubectl get queues.warrenmq.io -A` and
            the web page show where they came from, and `warren peek warren.parked --vhost VHOST` shows why. Mend the cause, and
            send them back with `warren move warren.parked --to-origin --vhost VHOST`, or purge that queue.
      - alert: WarrenDataDamaged
        # The files outlast a restart. The counter is for damage that could not be saved, as on a full disk.
        expr: |
          (max_over_time(warren_store_damaged_files{job="warren-broker"}[5m]) > 0
            unless on (namespace, pod) (
              max by (namespace, pod) (max_over_time(warren_store_damaged_files{job="warren-broker"}[5m]))
                <= max by (namespace, pod) (max_over_time(warren_store_damaged_files{job="warren-broker"}[1h] offset 1d))))
            or increase(warren_messages_damaged_total{job="warren-broker"}[1h]) > 0
            or (warren_messages_damaged_total{job="warren-broker"} > 0 unless warren_messages_damaged_total{job="warren-broker"} offset 1h)
        labels: {severity: critical}
        annotations:
          summary: A broker found damaged data on its volume, and set it aside.
          description: >-
            {{ $labels.namespace }}/{{ $labels.pod }} may have lost messages, and its log names their queues. Check the disk.
            The damaged bytes are in the files *.damaged in its data folder. This alert ends after a day, or when they are deleted.
      - alert: WarrenBackupMissing
        # These series are kube-state-metrics', so that a backup which never reaches the broker is missed too.
        expr: |
          kube_cronjob_status_last_schedule_time{cronjob=~".*warren.*-backup"}
            unless on (namespace, cronjob)
              kube_cronjob_status_last_successful_time >= on (namespace, cronjob) kube_cronjob_status_last_schedule_time
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: The last scheduled backup has not succeeded.
          description: "`kubectl logs -n {{ $labels.namespace }} --selector app.kubernetes.io/name=warren-backup` says why. The volume for backups may be full."
      - alert: WarrenPanicContained
        # The second line is for a panic that came before the first scrape, which increase() does not see.
        expr: |
          increase(warren_panics_total{job="warren-broker"}[1h]) > 0
            or (warren_panics_total{job="warren-broker"} > 0 unless warren_panics_total{job="warren-broker"} offset 1h)
        labels: {severity: warning}
        annotations:
          summary: A broker met a bug in Warren within the last hour, and went on.
          description: "The log of {{ $labels.namespace }}/{{ $labels.pod }} has the panic and its stack. Report them, and look in warren.parked for a message that caused it."
      - alert: WarrenConsumersTimingOut
        expr: sum by (namespace, service) (increase(warren_messages_timed_out_total{job="warren-broker"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Consumers hold messages past their timeout, so that those are delivered again.
          description: >-
            {{ $labels.namespace }}/{{ $labels.service }} took messages back from consumers. The web page marks those consumers, and
            warren_queue_messages_timed_out_total names their queues. Mend the consumer, or raise the queue's consumerTimeout.
      - alert: WarrenDeduplicationMemoryNearLimit
        # A queue that is alone in deduplicating is refused more ids at 75%.
        expr: warren_deduplication_memory_bytes{job="warren-broker"} / warren_deduplication_memory_limit_bytes{job="warren-broker"} > 0.6
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A broker is running out of memory for message ids, and will then refuse messages with new ones.
          description: >-
            {{ $labels.namespace }}/{{ $labels.pod }} uses {{ $value | humanizePercentage }} of it. Shorten the deduplication window of
            the busiest queues, or raise the Broker's memory.
      - alert: WarrenQueueHasNoConsumer
        # A delayed message needs no consumer yet, and a stream keeps those that have been read.
        expr: |
          rabbitmq_detailed_queue_messages_ready{job="warren-queues", queue!="warren.parked"} > 0
            and rabbitmq_detailed_queue_consumers{job="warren-queues"} == 0
            unless warren_stream_next_offset{job="warren-queues"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Messages wait in a queue that nobody consumes.
          description: "The queue {{ $labels.queue }} in the vhost {{ $labels.vhost }} holds {{ $value }} ready messages and has no consumer."
      - alert: WarrenStreamConsumerStopped
        expr: warren_stream_consumer_lag{job="warren-queues"} > 0 and warren_stream_consumer_running{job="warren-queues"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A named consumer of a stream is stopped, and is behind.
          description: >-
            The consumer {{ $labels.consumer }} of the stream {{ $labels.queue }} in the vhost {{ $labels.vhost }} has {{ $value }} messages
            to read before retention removes them. Start it, or delete its place with warren offsets --forget.
      - alert: WarrenQueuesNotScraped
        expr: up{job="warren-queues"} == 0 and on (namespace, pod) up{job="warren-broker"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A broker runs, and its queues cannot be scraped.
          description: "{{ $labels.namespace }}/{{ $labels.pod }} gives no series for its queues. They need the login of a User with the tag monitoring."
  - name: warren-operator
    rules:
      - alert: WarrenOperatorDown
        expr: absent(up{job="warren-operator"} == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No Warren operator is running.
          description: Messages still flow, but no resource is applied or repaired, and their status is out of date.
