package arguments

import "math"

// Classic is the default type of queue.
const Classic = "classic"

func init() {
	mode := oneOf("default", "lazy")
	registerQueueType(QueueTypeSpec{
		Name: Classic,
		arguments: map[string]queueRule{
			MaxPriority:        {check: between(0, math.MaxUint8)},
			QueueMode:          {check: mode},
			QueueVersion:       {check: queueVersion},
			QueueMasterLocator: {check: name},
		},
		policyKeys: map[string]check{"queue-mode": mode, "queue-master-locator": name},
	})
}
