package v1beta1

import (
	"fmt"
	"regexp"
	"strconv"
)

const (
	// PeerSecretSuffix follows a Broker's name in that of the Secret that its pods share.
	PeerSecretSuffix = "-peer-secret"
	// RecoveryAnnotation on that Secret has the last Recovery. Whoever may write it has the key to all the data anyway.
	RecoveryAnnotation = "warrenmq.io/recover-from"
)

// Recovery orders a Broker that has lost its majority to go on from one pod's data.
// +kubebuilder:object:generate=false
type Recovery struct {
	Survivor string
	// Number is higher than that of any earlier one, and zero for none.
	Number uint64
}

func (r Recovery) String() string { return fmt.Sprintf("%s:%d", r.Survivor, r.Number) }

var recoveryPattern = regexp.MustCompile(`^((.+)-[0-9]):([1-9][0-9]{0,17})$`)

// ParseRecovery reads the value of RecoveryAnnotation, which may be empty.
func ParseRecovery(broker *Broker, text string) (Recovery, error) {
	if text == "" {
		return Recovery{}, nil
	}
	parts := recoveryPattern.FindStringSubmatch(text)
	if parts == nil || parts[2] != broker.Name {
		return Recovery{}, fmt.Errorf("the annotation %s of Secret %s is not POD:NUMBER for one of the Broker's pods: correct it or remove it",
			RecoveryAnnotation, broker.Name+PeerSecretSuffix)
	}
	number, err := strconv.ParseUint(parts[3], 10, 64)
	return Recovery{parts[1], number}, err
}
