package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/view/terminal"
)

// confirm asks at the terminal, for a command that was not given --yes. It fails unless the answer is yes, with an
// error that says what was left undone, such as "nothing was sent".
func confirm(cmd *cobra.Command, question, undone string) error {
	if !terminal.IsTerminal(os.Stdin) {
		return usageError{error: fmt.Errorf("there is no terminal to ask on, so %s; add --yes to go ahead", undone)}
	}
	if _, err := fmt.Fprintf(cmd.ErrOrStderr(), "%s [y/N] ", question); err != nil {
		return err
	}
	line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // No answer is a no.
	answer := strings.ToLower(strings.TrimSpace(line))
	if answer != "y" && answer != "yes" {
		return errors.New(undone)
	}
	return nil
}
