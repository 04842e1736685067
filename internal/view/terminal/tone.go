package terminal

// Tone is how much attention some text deserves, shown as a colour. The text must make sense without it.
type Tone string

// The tones. The status page has a CSS class of the same name for each.
const (
	Good   Tone = "good"
	Bad    Tone = "bad"
	Warn   Tone = "warn"
	Info   Tone = "info"
	Strong Tone = "strong"
)

var sgrCodes = map[Tone]string{Good: "32", Bad: "31", Warn: "33", Info: "36", Strong: "1"}

var wordTones = map[string]Tone{
	"orphaned": Bad, "failed": Bad, "fault": Bad,
	"stalled": Warn, "unknown": Warn, "zombie": Warn, "warning": Warn, "spared": Warn, "left": Warn, "skipped": Warn,
	"protected": Info, "sent": Info, "dry-run": Info,
	"live": Good, "ended": Good, "ok": Good,
}

// ToneOf gives the tone of a verdict, an outcome or a level, and none for any other text.
func ToneOf(word string) Tone { return wordTones[word] }

func (p *Printer) paint(text string, tone Tone) string {
	code := sgrCodes[tone]
	if p.colour && code != "" {
		return "\x1b[" + code + "m" + text + "\x1b[0m"
	}
	return text
}
