# Runs a script so that an error fails it, and so that it prints in the node's encoding.
param($__batonflowScript)

if ($env:BATONFLOW_ENCODING -eq 'utf-8' -and $ExecutionContext.SessionState.LanguageMode -eq 'FullLanguage') {
    [Console]::OutputEncoding = New-Object System.Text.UTF8Encoding $false
}
if (-not $env:BATONFLOW_CONTINUE_ON_ERROR) { $ErrorActionPreference = 'Stop' }
$global:LASTEXITCODE = 0

try {
    & $__batonflowScript @args
    if ($? -and $env:BATONFLOW_CONTINUE_ON_ERROR) { exit 0 }
} catch {
    $_ | Out-String | ForEach-Object { $Host.UI.WriteErrorLine($_) }
    exit 1
}
exit $LASTEXITCODE
