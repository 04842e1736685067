package tool

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/reaperd/reaperd/internal/report"
)

// mostCreatesNamed is how many resources a step names. With more, it speaks of them all at once.
const mostCreatesNamed = 3

// CheckCreates says what a person should do in their cloud before they clear the pending creates. howToImport is the
// tool's way to add a resource to the state, as in "import it".
func (s State) CheckCreates(howToImport string) report.Step {
	var sentences []string
	if len(s.CreatesInState) > 0 {
		sentences = append(sentences, fmt.Sprintf("The state already has %s, so do not import. "+
			"If your cloud has a second copy, whose ID is not in the state, delete that one", quoteNames(s.CreatesInState)))
	}
	if len(s.CreatesInState) < s.Creates {
		sentences = append(sentences, s.checkUnrecordedCreates(howToImport))
	}
	return report.Step{Why: strings.Join(sentences, ". ")}
}

// checkUnrecordedCreates covers the creates whose resource is not in the state.
func (s State) checkUnrecordedCreates(howToImport string) string {
	count := s.Creates - len(s.CreatesInState)
	var names []string
	dynamic := 0
	for _, operation := range s.Operations {
		if operation.Operation != "creating" || slices.Contains(s.CreatesInState, operation.Name) {
			continue
		}
		names = append(names, operation.Name)
		if isDynamic(operation.Type) {
			dynamic++
		}
	}

	var check string
	switch {
	case count == 1 && len(names) == 1:
		check = "Check whether the resource " + quoteNames(names) + " exists in your cloud. Pulumi has no record of it. If it exists, delete it there"
	case count == len(names) && count <= mostCreatesNamed:
		check = "Check whether these resources exist in your cloud: " + quoteNames(names) + ". Pulumi has no record of them. If one exists, delete it there"
	default:
		check = "Check your cloud for the resources that were being created, and that Pulumi has no record of. If one exists, delete it there"
	}
	switch dynamic {
	case 0:
		return check + ", or " + howToImport
	case count:
		return check + ", since a dynamic resource cannot be imported"
	}
	return check + ", or " + howToImport + ". A dynamic resource cannot be imported"
}

// quoteNames lists the names of resources in quotes, since a name such as orders would read as part of the sentence.
func quoteNames(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = strconv.Quote(name)
	}
	return strings.Join(quoted, ", ")
}

// isDynamic reports whether a resource's provider is part of the program. Such a provider keeps its code in the
// resource's own properties, which an import does not have.
func isDynamic(resourceType string) bool {
	return strings.HasPrefix(resourceType, "pulumi-nodejs:dynamic") || strings.HasPrefix(resourceType, "pulumi-python:dynamic")
}
