package mqtt

// maxTopicAliases is how many aliases each side of a connection may have. It is RabbitMQ's.
const maxTopicAliases = 16

// clientAliases has the topics that a client has numbered. It belongs to the connection's reader.
type clientAliases map[uint32]string

// resolve gives the topic of a PUBLISH that has an alias. If it is not the one given, it is appended to memory.
func (a *clientAliases) resolve(alias uint32, topic []byte, memory *[]byte) ([]byte, error) {
	known, found := (*a)[alias]
	switch {
	case alias == 0 || alias > maxTopicAliases:
		return nil, failf(topicAliasInvalid, "the topic alias %d is not between 1 and %d", alias, maxTopicAliases)
	case len(topic) == 0 && !found:
		return nil, failf(protocolError, "the topic alias %d has not been given a topic", alias)
	case len(topic) == 0:
		*memory = append(*memory, known...)
		return (*memory)[len(*memory)-len(known):], nil
	case *a == nil:
		*a = clientAliases{}
	}
	if known != string(topic) {
		(*a)[alias] = string(topic)
	}
	return topic, nil
}

// serverAliases numbers the first topics that a client is sent. The vhost's lock guards it.
type serverAliases struct {
	limit   int
	byTopic map[string]uint16
}

// of gives a topic's alias, or zero, and reports whether the client knows it. A new one must then be sent with its topic.
func (a *serverAliases) of(topic []byte) (alias uint16, known bool) {
	if alias, known = a.byTopic[string(topic)]; known || len(a.byTopic) >= a.limit {
		return alias, known
	}
	if a.byTopic == nil {
		a.byTopic = map[string]uint16{}
	}
	alias = uint16(len(a.byTopic) + 1)
	a.byTopic[string(topic)] = alias
	return alias, false
}
