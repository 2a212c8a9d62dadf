package engine

// inspect reads a vhost under its lock.
func (e *Engine) inspect(vhostName string, look func(*vhost) error) error {
	v, err := e.vhost(vhostName)
	if err != nil {
		return err
	}
	v.lock()
	defer v.unlock()
	return look(v)
}
