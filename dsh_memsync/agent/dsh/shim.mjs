// Connects DeepSeek Harness to dsh-memsync. It starts the Python bridge and relays JSON lines to it;
// every decision is made there. `dsh-memsync connect dsh` copies this file, so edits to the copy are lost.
import { spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { dirname } from 'node:path'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'

export const name = 'memsync'
export const inject = ['tools', 'systemPrompt', 'llm']

const HERE = dirname(fileURLToPath(import.meta.url))
const SECONDS = { tools: 10, begin: 5, message: 5, turnEnd: 5, call: 180, ping: 10 }
const SECTIONS = { soul: 10, memory: 9500 }

class Bridge {
  #command
  #current = null
  #closed = false
  #lastId = 0

  constructor(command) {
    this.#command = command
  }

  #start() {
    const [program, ...words] = this.#command
    // Started in the project's folder, `python -m` would import that project's modules.
    const options = { cwd: HERE, env: { ...process.env, DSH_HOME: dirname(HERE) }, windowsHide: true }
    const child = spawn(program, words, { ...options, stdio: ['pipe', 'pipe', 'inherit'] })
    const run = { child, waiting: new Map(), hasAnswered: false, isSuspect: false }
    const ended = (why) => {
      if (this.#current !== run) return
      this.#current = null
      for (const settle of run.waiting.values()) settle({ error: why, died: run.hasAnswered })
      // It may be what keeps the memory in sync. One that never answered waits for the next request.
      if (run.hasAnswered) setTimeout(() => this.#revive(), 1000).unref()
    }
    child.on('error', (error) => {
      ended(`${program} cannot be run (${error.code}). Run \`dsh-memsync connect dsh\` again.`)
    })
    child.on('close', (code, signal) => {
      ended(`the bridge ended (${signal ?? `exit ${code}`}). \`dsh-memsync status\` may say why.`)
    })
    child.stdin.on('error', () => {}) // 'close' follows
    createInterface({ input: child.stdout }).on('line', (line) => {
      let reply
      try {
        reply = JSON.parse(line)
      } catch {
        return // something else in that Python printed it
      }
      run.hasAnswered = true
      run.waiting.get(reply?.id)?.(reply)
    })
    for (const handle of [child, child.stdin, child.stdout]) handle.unref?.()
    return (this.#current = run)
  }

  #revive() {
    try {
      if (!this.#closed && !this.#current) this.#start()
    } catch {} // thrown from a timer it would end DSH; the next request meets it too, and reports it
  }

  #send(run, op, fields) {
    const id = ++this.#lastId
    const seconds = SECONDS[op]
    return new Promise((resolve) => {
      const settle = (reply) => {
        clearTimeout(timer)
        run.waiting.delete(id)
        resolve(reply)
      }
      const late = { error: `the bridge did not answer in ${seconds} s.`, isLate: true }
      const timer = setTimeout(settle, seconds * 1000, late)
      run.waiting.set(id, settle)
      run.child.stdin.write(`${JSON.stringify({ id, op, seconds, ...fields })}\n`)
    })
  }

  // A busy bridge still answers a ping at once. One that does not is ended, and so restarts.
  async #examine(run) {
    run.isSuspect = true
    if ((await this.#send(run, 'ping')).isLate) run.child.kill('SIGKILL')
    else run.isSuspect = false
  }

  async ask(op, fields, mayRepeat = op !== 'call') {
    if (this.#closed) throw new Error('DSH is closing.')
    const run = this.#current ?? this.#start()
    if (run.isSuspect) throw new Error('the bridge is not answering.')
    const reply = await this.#send(run, op, fields)
    if (reply.isLate && !run.isSuspect) this.#examine(run)
    // A tool call is never repeated: its write may have been made.
    if (reply.died && mayRepeat) return this.ask(op, fields, false)
    if (reply.error !== undefined) throw new Error(reply.error)
    return reply.value
  }

  close() {
    this.#closed = true
    this.#current?.child.stdin.end() // it commits, pushes and exits by itself
  }
}

export async function apply(ctx, config) {
  const bridge = new Bridge(config?.command ?? [])
  ctx.effect(() => () => bridge.close())

  const warned = new Set()
  const warn = (error) => {
    if (!warned.has(error.message)) process.stderr.write(`dsh-memsync: ${error.message}\n`)
    warned.add(error.message)
  }
  // A listener that throws fails the turn, so a failure is only reported.
  const tryTo = (op, fields) => bridge.ask(op, fields).catch(warn)
  const about = ({ id, header }) => ({ conversation: `${id} ${header?.createdAt}`, origin: header?.origin })

  let offered = ''
  const disposers = []
  const register = (tool) =>
    ctx.tools.register({
      ...tool,
      output: { schema: { type: 'string' }, render: (_, text) => [{ type: 'text', text }] },
      execute: (args, exec) =>
        bridge.ask('call', { ...(exec?.agent && about(exec.agent.session)), name: tool.name, arguments: args }),
    })
  const offerTools = async () => {
    const tools = await tryTo('tools')
    if (!tools || JSON.stringify(tools) === offered) return
    offered = JSON.stringify(tools)
    for (const dispose of disposers.splice(0)) dispose()
    for (const tool of tools) {
      try {
        disposers.push(register(tool))
      } catch (error) {
        warn(error)
      }
    }
  }
  await offerTools()
  ctx.on('agent/created', offerTools) // the role may have changed

  // The text goes in as variables: `{{x}}` in a section's own text would fail the turn.
  const prompts = new WeakMap()
  for (const [part, order] of Object.entries(SECTIONS)) {
    ctx.systemPrompt.variable(`memsync_${part}`, () => '')
    ctx.systemPrompt.section({ name: `memsync:${part}`, order, text: `{{memsync_${part}}}` })
  }
  ctx.on('system-prompt/assemble', async (assembly, { agent }, next) => {
    if (agent) {
      const prompt = prompts.get(agent) ?? (await tryTo('begin', about(agent.session)))
      prompts.set(agent, prompt)
      for (const part of Object.keys(SECTIONS)) assembly.variables[`memsync_${part}`] = prompt?.[part] ?? ''
    }
    return next()
  })

  ctx.on('agent/pre-step', async ({ agent, messages }, next) => {
    const decision = await next()
    const typed = messages.filter((message) => message.source?.kind === 'user')
    if (decision.kind !== 'enter' || !typed.length) return decision
    const blocks = typed.flatMap((message) => message.content).filter((block) => block?.type === 'text')
    const text = await tryTo('message', { ...about(agent.session), text: blocks.map((b) => b.text).join('\n') })
    if (!text) return decision
    const source = { kind: 'memsync', form: 'recall' }
    const added = { id: randomUUID(), role: 'user', content: [{ type: 'text', text }], source }
    return { ...decision, messages: [...decision.messages, added] }
  })

  ctx.on('session/event', (session, { type }) => {
    if (type === 'turn/end') tryTo('turnEnd', about(session))
  })
}
