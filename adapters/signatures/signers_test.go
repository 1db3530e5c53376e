package signatures_test

import (
	"crypto/rand"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/longhaul/longhaul/adapters/signatures"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/evidence"
)

type fixedClock time.Time

func (c fixedClock) Now() time.Time { return time.Time(c) }

// Each line is tried with a signature by the key and with one by its certificate, both under the name o@e.
var signerLines = struct{ admitted, refused []string }{
	admitted: []string{
		`o@e KEY`, `o@e KEY a "comment`, "o@e\t KEY", `"o@e" KEY`, `"o@e"KEY`, `o"@e" KEY`, `"a b,o@e" KEY`, `,o@e KEY`,
		`!x,o@e KEY`, `*,!x KEY`, `?@* KEY`, `*,![o]@e KEY`, `*,!? KEY`, `o@e*,!o@e?* KEY`,
		`o@e namespaces="l*l" KEY`, `o@e NameSpaces="git,longhau?" KEY`, `o@e namespaces="*,![l]onghaul" KEY`,
		`o@e namespaces="a b,\"c\",longhaul" KEY`, `o@e namespaces="[,longhaul**" KEY`, `o@e ,namespaces="*",,valid-after="20200101" KEY`,
		`o@e valid-after="20200101UTC" KEY`, `o@e valid-after="202001010000utc" KEY`, `o@e valid-after="20200101z" KEY`,
		`o@e valid-after="20200231" KEY`, `o@e valid-after="20200101235961Z" KEY`,
		`o@e valid-after="20300101000000Z" KEY`, `o@e valid-before="20300101000000UTC" KEY`,
		`o@e CERT`, `*@e cert-authority CA`, `*,![o]@e cert-authority,cert-authority CA`,
	},
	refused: []string{
		`!o@e KEY`, `o@e,!o@e KEY`, `o@e,!* KEY`, `!x KEY`, `"" KEY`, `, KEY`, `"o@e KEY`, `"x",o@e KEY`, `o@e x KEY`, `KEY`, `#o@e KEY`,
		`o@e ssh-rsa BLOB`, `o@e BLOB`, `o@e namespaces="[l]onghaul" KEY`, `o@e namespaces="\longhaul" KEY`, `o@e namespaces="LONGHAUL" KEY`,
		`o@e namespaces="" KEY`, `o@e namespaces="!git" KEY`, `o@e namespaces="git, longhaul" KEY`, `o@e namespaces="*,!l*" KEY`,
		`o@e namespaces=longhaul KEY`, `o@e namespaces KEY`, `o@e namespaces="long""haul" KEY`, `o@e namespaces="longhaul KEY`,
		`o@e namespaces="longhaul", KEY`, `o@e namespaces="git",namespaces="longhaul" KEY`, `o@e namespaces="*" valid-after="20200101" KEY`,
		`o@e namespaces="longhaul,\" KEY`, `o@e no-touch-required KEY`,
		`o@e valid-after=20200101 KEY`, `o@e valid-after="20201301" KEY`, `o@e valid-after="20200100" KEY`, `o@e valid-after="2020010100" KEY`,
		`o@e valid-after="202001012400" KEY`, `o@e valid-after="19700101Z" KEY`, `o@e valid-after="20200101GMT" KEY`,
		`o@e valid-after="20200101UTCZ" KEY`, `o@e valid-after="20300101000001UTC" KEY`, `o@e valid-before="20291231235959UTC" KEY`,
		`o@e valid-after="20300101Z",valid-before="20300101Z" KEY`, `o@e valid-before="20200101",valid-before="20400101" KEY`,
		`o@e CA`, `o@e cert-authority KEY`, `o@e cert-authority="no" CA`, `[o]@e cert-authority CA`, `*,!o@e cert-authority CA`,
	},
}

func TestSignerLinesMeanWhatTheyDoToSSHKeygen(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 5e8, time.UTC)
	key, authority := testenv.NewKey(t), testenv.NewKey(t)
	cert := &ssh.Certificate{Key: key.PublicKey(), CertType: ssh.UserCert, ValidPrincipals: []string{"o@e"}, ValidBefore: ssh.CertTimeInfinity}
	cert.CriticalOptions = map[string]string{"force-command": "true"}
	require.NoError(t, cert.SignCert(rand.Reader, authority))
	certified, err := ssh.NewCertSigner(cert, key)
	require.NoError(t, err)
	var values []string
	for _, signer := range []ssh.Signer{key, certified} {
		value, err := signatures.NewSigner(signer).Sign(t.Context(), task.Signing{Statement: statement})
		require.NoError(t, err)
		values = append(values, value)
	}
	fill := strings.NewReplacer("KEY", key.Public, "BLOB", strings.Fields(key.Public)[1], "CA", authority.Public, " CERT", line("", cert))
	check := func(t *testing.T, admits func(line, signature string) bool) {
		for want, lines := range map[bool][]string{true: signerLines.admitted, false: signerLines.refused} {
			for _, line := range lines {
				assert.Equal(t, want, admits(fill.Replace(line), values[0]) || admits(fill.Replace(line), values[1]), line)
			}
		}
	}

	check(t, func(line, signature string) bool {
		signers, parseErr := signatures.ParseSigners([]byte(line))
		signed := evidence.Signature{Statement: statement, Value: signature}
		_, err := signatures.Verifier{Clock: fixedClock(now)}.Verify(t.Context(), signers, signed)
		return parseErr == nil && err == nil
	})
	t.Run("ssh-keygen", func(t *testing.T) {
		testenv.NeedsPrograms(t, "ssh-keygen")
		dir := testenv.NewDir(t)
		check(t, func(line, signature string) bool {
			dir.Write("signers", line+"\n")
			dir.Write("sig", "-----BEGIN SSH SIGNATURE-----\n"+signature+"\n-----END SSH SIGNATURE-----\n")
			cmd := exec.Command("ssh-keygen", "-Y", "verify", "-O", "verify-time=20300101Z",
				"-n", "longhaul", "-f", "signers", "-I", "o@e", "-s", "sig")
			cmd.Dir, cmd.Stdin = dir.Path, strings.NewReader(statement)
			return cmd.Run() == nil
		})
	})
}
