package signatures_test

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"log"

	"golang.org/x/crypto/ssh"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/adapters/signatures"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

// With signers, the last step of a task closes only on a signature.
func Example() {
	ctx := context.Background()
	_, private, _ := ed25519.GenerateKey(nil) // a real host would call signatures.OpenKey
	key, _ := ssh.NewSignerFromKey(private)
	signers, err := signatures.ParseSigners(append([]byte("owner@example.com "), ssh.MarshalAuthorizedKey(key.PublicKey())...))
	if err != nil {
		log.Fatal(err)
	}
	tasks, err := task.NewService(memstore.New(), &tasktest.Workspace{}, &tasktest.Runner{}, &task.Options{Signers: signers, Verifier: signatures.Verifier{}})
	if err != nil {
		log.Fatal(err)
	}
	_, err = tasks.Create(ctx, task.CreateRequest{ID: "cart", Name: "Cart", Phases: []task.Phase{
		{ID: "build", Name: "Build", Steps: []task.Step{{ID: "totals", Name: "Totals"}}},
	}})
	if err != nil {
		log.Fatal(err)
	}

	approval := task.DecideRequest{GateID: "gate-totals", Verdict: task.Approve, Actor: task.Actor{By: "someone", Via: "example"}}
	_, err = tasks.Decide(ctx, approval)
	fmt.Println(err)

	approval.Signer = signatures.NewSigner(key)
	res, err := tasks.Decide(ctx, approval)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Task.Status, "by", res.Closed.By)
	// Output:
	// task cart has signers, so nothing was recorded: it needs a signature
	// completed by owner@example.com
}
