package arguments

const (
	// ParkedQueue is where a vhost keeps the stored messages that nobody asked to be dropped. It is made when it is first needed.
	ParkedQueue = "warren.parked"
	// ParkedPattern is the only pattern by which a policy applies to the ParkedQueue, so that no catch-all policy empties it.
	ParkedPattern = `^warren\.parked$`
	// ParkedReasonHeader is the header of a parked message that says why it was parked.
	ParkedReasonHeader = "x-parked-reason"
)
