package secret

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSecretsAreMaskedHoweverTheStreamIsSplit(t *testing.T) {
	m := FromEnv([]string{
		"BILLING_API_TOKEN=sk-live-1234", "LONGER_TOKEN=sk-live-123456", "PGPASSWORD=a\"b c/d&e", "aws_secret_access_key=/Kx9+abcdef/ghi",
		"DATABASE_URL=postgres://app:p%40ss-word@db/app",
		"DEPLOY_KEY=-----BEGIN KEY-----\nbW9yZSB0aGFuIHR3ZW50eSBieXRlcw==\n-----END KEY-----",
	})
	for printed, want := range map[string]string{
		"token sk-live-1234.":                     "token [$BILLING_API_TOKEN].",
		"sk-live-123456sk-live-1234":              "[$LONGER_TOKEN][$BILLING_API_TOKEN]",
		"sk-sk-live-12345":                        "sk-[$BILLING_API_TOKEN]5",
		"ends in sk-live-12":                      "ends in sk-live-12",
		`a"b c/d&e "a\"b c/d\u0026e"`:             `[$PGPASSWORD] "[$PGPASSWORD]"`,
		"?p=a%22b+c%2Fd%26e":                      "?p=[$PGPASSWORD]",
		"/Kx9+abcdef/ghi":                         "[$aws_secret_access_key]",
		"postgres://app:p%40ss-word@db p@ss-word": "postgres://app:[$DATABASE_URL]@db [$DATABASE_URL]",
		"    bW9yZSB0aGFuIHR3ZW50eSBieXRlcw==\n":  "    [$DEPLOY_KEY]\n",
	} {
		assert.Equal(t, want, m.Mask(printed))
		for size := 1; size <= len(printed); size++ {
			var out strings.Builder
			w := m.Writer(&out)
			for rest := printed; rest != ""; rest = rest[min(size, len(rest)):] {
				_, err := w.Write([]byte(rest[:min(size, len(rest))]))
				require.NoError(t, err)
			}
			require.NoError(t, w.Close())
			require.Equal(t, want, out.String(), "in writes of %d", size)
		}
	}
}

func TestOrdinarySettingsAreLeftAlone(t *testing.T) {
	for _, entry := range []string{
		"PWD=/work/project", "OLDPWD=/work", "SSH_AUTH_SOCK=/tmp/agent.1", "MAX_TOKENS=1000000", "TOKENIZERS_PARALLELISM=disabled",
		"POSTGRES_PASSWORD=postgres", "GOOGLE_APPLICATION_CREDENTIALS=/etc/keys/app.json", "GIT_AUTHOR_NAME=Tester Name", "KEYBOARD=qwerty",
		"GIT_CONFIG_KEY_0=user.name", "TOKEN_FILE=token.txt", "API_KEY=x", "BYPASS=everything", "SORT_KEY=created_at",
		"DATABASE_URL=postgres://myshop:myshop@db/myshop",
		"NEXT_PUBLIC_KEY=pk_12345678",
	} {
		assert.Equal(t, entry, FromEnv([]string{entry}).Mask(entry))
	}
}

func TestUsualSecretsAreRecognised(t *testing.T) {
	const value = "wJalrXUtnFEMI7K7MDENG0bPx"
	for _, entry := range []string{
		"REPO_URL=https://%s@host/x", "AUTHORIZATION=%s", "AUTH_HEADER=Bearer %s", "VAULT_SECRET_ID=%s", "API_KEYS=%s", "API_TOKEN2=%s",
		"OSS_ACCESSKEY=%s", "STRIPE_KEY=%s", "STORAGE=AccountName=a;AccountKey=%s;Suffix=x", "AWS_SECRET_ACCESS_KEY=/%s/abc",
	} {
		entry = fmt.Sprintf(entry, value)
		assert.NotContains(t, FromEnv([]string{entry}).Mask(entry), value)
	}
}
