package amqp091

import "github.com/warrenmq/warren/broker/internal/message"

func (ch *channel) selectTransactions(d *decoder) error {
	if err := d.finish(); err != nil {
		return err
	}
	return ch.reply(ch.session.UseTransactions(), false, txSelectOK, nil)
}

func (ch *channel) commit(d *decoder) error {
	if err := d.finish(); err != nil {
		return err
	}
	err := ch.session.Commit(func(m *message.Message) {
		ch.sendReturn(m)
		ch.conn.WaitForClient()
	})
	return ch.reply(err, false, txCommitOK, nil)
}

func (ch *channel) rollback(d *decoder) error {
	if err := d.finish(); err != nil {
		return err
	}
	return ch.reply(ch.session.Rollback(), false, txRollbackOK, nil)
}
