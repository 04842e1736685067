package supervise

import (
	"os"
	"testing"
	"testing/synctest"
)

func TestALateAnswerDoesNotVouchForADeadWitness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		questions, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
		if err != nil {
			t.Fatal(err)
		}
		defer questions.Close()
		w := &witness{questions: questions, answers: make(chan struct{}), gone: make(chan struct{})}
		if w.unharmed() {
			t.Error("it has not answered")
		}
		go func() {
			w.answers <- struct{}{}
			close(w.gone)
		}()
		if w.unharmed() {
			t.Error("it died after its answer to the first question")
		}
	})
}
