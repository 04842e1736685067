package macos_test

import (
	"testing"

	"github.com/reaperd/reaperd/pkg/scan/macos"
	"github.com/reaperd/reaperd/test/macos/simulated"
)

func TestTheKernelSaysWhoConnects(t *testing.T) {
	const root, nobodyKnows = 0, -1
	for name, c := range map[string]struct {
		mac options
		// The maker connects, and then hands the socket to the holder, if there is one.
		maker  uint32
		holder *spec
		want   int
	}{
		"a user":                           {maker: me, want: me},
		"root":                             {maker: root, want: root},
		"a user, missing from the table":   {mac: options{OwnSocketsOnly: true}, maker: me, want: me},
		"handed to root":                   {maker: me, holder: &spec{}, want: nobodyKnows},
		"handed to root, and not listed":   {mac: options{OwnSocketsOnly: true}, maker: me, holder: &spec{}, want: nobodyKnows},
		"handed to a setuid program":       {mac: options{OwnSocketsOnly: true}, maker: me, holder: &spec{UID: me, EUID: neighbour}, want: nobodyKnows},
		"the user of a user's daemon":      {mac: options{UID: me}, maker: me, want: me},
		"the neighbour of a user's daemon": {mac: options{UID: me}, maker: neighbour, want: nobodyKnows},
	} {
		t.Run(name, func(t *testing.T) {
			mac := simulated.Boot(c.mac)
			listener := mac.Listen("127.0.0.1:7327")
			client, server := listener.Accept()
			mac.Self.Hold(listener, server)
			maker := mac.Launchd.Spawn(spec{Args: []string{"curl"}, UID: c.maker})
			maker.Hold(client)
			if c.holder != nil {
				c.holder.Args = []string{"holder"}
				mac.Launchd.Spawn(*c.holder).Hold(client)
				maker.Close(client)
			}
			uid, err := must(macos.New(mac)).ConnectionOwner(client.Address(), listener.Address())
			got := int(uid)
			if err != nil {
				got = nobodyKnows
			}
			if got != c.want {
				t.Errorf("got %d (%v), want %d", got, err, c.want)
			}
		})
	}
}
