package cli_test

import "testing"

func TestRecoverWithoutKubernetesPointsToTheBrokersOwnCommand(t *testing.T) {
	warren(t, "recover", "--yes").exits(2, "no Kubernetes cluster", "warren-broker recover")
	warren(t, "recover", "--url", "http://127.0.0.1:1").exits(2, "--url", "warren-broker recover")
	t.Setenv("WARREN_URL", "http://127.0.0.1:1")
	warren(t, "recover").exits(2, "WARREN_URL", "warren-broker recover")
}
