package tool

import (
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/view/terminal"
)

func TestAShellTakesEveryQuotedWordAsItIs(t *testing.T) {
	words := []string{"", "it's", "$(exit 1)", "`exit 1`", "-rf", "~", "a b", "a\nb\n", "\x1b[2J'", "\u202e", "\xff", `\'`, "!!", "=x", "*"}
	random, alphabet := rand.New(rand.NewPCG(1, 2)), []rune("a7'\"\\$`(){};&|<>* \n\t\x1b\u009bé!#~-")
	for range 300 {
		word := make([]rune, random.IntN(8))
		for i := range word {
			word[i] = alphabet[random.IntN(len(alphabet))]
		}
		words = append(words, string(word))
	}
	script := `printf '%s\0'`
	for _, word := range words {
		script += " " + Quote(word)
	}
	if terminal.Escape(script) != script {
		t.Error("a terminal would not be shown the command as it is")
	}
	output, err := exec.Command("bash", "-c", script).Output()
	if want := strings.Join(words, "\x00") + "\x00"; err != nil || string(output) != want {
		t.Errorf("%v:\n got %q\nwant %q", err, output, want)
	}
	if got := Option("-s", "--stack", "-y"); got != "--stack='-y'" {
		t.Errorf("a leading dash: %s", got)
	}
}
