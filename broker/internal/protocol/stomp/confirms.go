package stomp

// handleBatch hands a batch to the engine. It queues receipts only up to the first message that failed,
// since a receipt also confirms every frame before its own.
func (c *connection) handleBatch(b *batch) error {
	sends := b.Extra
	if b.Extra = sends[:0]; len(sends) == 0 {
		return b.Settle()
	}
	defer clear(sends)
	taken, _, err := c.publisher.Publish(b.Publishes)
	for i, s := range sends[:taken] {
		if failure := c.checkOutcome(b.Publishes[i:i+1], s.declares); failure != nil {
			taken, err = i, failure
			break
		}
		b.Confirms = c.appendReceipt(b.Confirms, s.receipt)
	}
	if len(b.Confirms) > 0 {
		c.receipts.Add(c.EngineConn.LastWrite(), b.Confirms)
	}
	if err != nil && taken < len(sends) {
		return withReceipt(err, sends[taken].receipt)
	}
	return err
}

// sendReceipt queues the RECEIPT that a frame asks for, to be sent once all that the connection has done is stored.
func (c *connection) sendReceipt(f *frame) error {
	if receipt := c.appendReceipt(nil, f.receipt()); receipt != nil {
		if err := c.Submit(); err != nil {
			return err
		}
		c.receipts.Add(c.EngineConn.LastWrite(), receipt)
	}
	return nil
}

func (c *connection) appendReceipt(out, id []byte) []byte {
	if id == nil {
		return out
	}
	out = appendHeader(append(out, "RECEIPT\n"...), c.version, "receipt-id", id)
	return append(out, "\n"+frameEnd...)
}
