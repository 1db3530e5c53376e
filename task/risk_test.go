package task

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul/longhaul/internal/pure/secret"
	"github.com/longhaul/longhaul/task/repo"
)

func TestRiskyFiles(t *testing.T) {
	heading, key := "-----BEGIN RSA "+"PRIVATE KEY-----", strings.Repeat("MIIE", 16)
	for _, c := range []struct {
		path, content string
		want          risk
	}{
		{".env", "", riskSecrets},
		{"svc/.env.production", "", riskSecrets},
		{"prod.env", "", riskSecrets},
		{"keys/id_ed25519", "", riskSecrets},
		{"client.P12", "", riskSecrets},
		{"server.pem", heading + "\r\n" + key, riskPrivateKey},
		{"locked.key", heading + "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n" + key, riskPrivateKey},
		{"account.json", `{"private_key": "` + heading + `\n` + key + `"}`, riskPrivateKey},
		{".env.example", "", ""},
		{".env.d.ts", "", ""},
		{".envrc", "", ""},
		{"id_ed25519.pub", "", ""},
		{"cert.pem", "-----BEGIN CERTIFICATE-----\n" + key, ""},
		{"parse.go", `const heading = "` + heading + `"`, ""},
	} {
		assert.Equal(t, c.want, riskOf(repo.Content{File: repo.File{Path: c.path, ID: "new"}, Size: 1, Data: []byte(c.content)}), c.path)
	}
	assert.Empty(t, riskOf(repo.Content{File: repo.File{Path: "tracked/.env", ID: "new"}, Size: maxForgeSize}))
	assert.Equal(t, riskSize, riskOf(repo.Content{File: repo.File{Path: "tracked/.env", ID: "new"}, Size: maxForgeSize + 1}))
}

func riskOf(c repo.Content) risk {
	return suspectOf(c, secret.FromEnv(nil)).risk(precedent{idAt: map[string]string{"tracked/.env": "old"}})
}
