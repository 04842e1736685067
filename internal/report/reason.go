package report

import (
	"fmt"

	"github.com/reaperd/reaperd/pkg/policy/rules"
)

// DescendantReason says why a process that matches no rule, and has no orphan above it any more, is an orphan.
const DescendantReason = "the command that started it is gone"

// OrphanReason says why a process that matches a rule is an orphan, in the terms of the person who started it. The
// addresses are those of its rule's ports. The operation, such as "up", is empty if it is not known.
func OrphanReason(pack, operation string, addresses map[string]string) string {
	switch {
	case len(addresses) == 0 || !rules.HasUpdates(pack):
		return "the program that it worked for is gone"
	case operation == "":
		return fmt.Sprintf("its `%s` command is gone", pack)
	}
	return fmt.Sprintf("its `%s %s` is gone", pack, operation)
}
