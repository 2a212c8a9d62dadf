package cli

import "github.com/spf13/cobra"

func newRecover() *cobra.Command {
	return &cobra.Command{Use: "recover", Hidden: true}
}
