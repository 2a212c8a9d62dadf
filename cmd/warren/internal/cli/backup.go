package cli

import "github.com/spf13/cobra"

func newBackup() *cobra.Command {
	return &cobra.Command{Use: "backup", Hidden: true}
}
