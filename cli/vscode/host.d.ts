// The parts of VS Code's and Node's interfaces that the extension uses, so that checking it needs no npm packages.

declare function acquireVsCodeApi(): { postMessage(message: object): void };

declare module "node:child_process" {
  type Done = (error: Error | null, stdout: string, stderr: string) => void;
  function execFile(program: string, words: string[], options: { timeout?: number; cwd?: string }, done: Done): void;
}

declare module "vscode" {
  // biome-ignore lint/suspicious/noExplicitAny: messages of the adapter and of the page are JSON
  type Json = any;
  type Disposable = { dispose(): void };
  type Event<T> = (listener: (value: T) => void) => Disposable;
  type Result<T> = T | undefined | Promise<T | undefined>;
  type WorkspaceFolder = { uri: Uri };
  type ExtensionContext = { extensionUri: Uri; subscriptions: Disposable[] };
  type QuickPickItem = { label: string; description?: string; kind?: QuickPickItemKind };
  type DebugConfiguration = { name: string; type: string; request: string; [key: string]: unknown };
  type DebugAdapterTracker = { onDidSendMessage(message: Json): void };
  type WebviewView = { webview: Webview; onDidDispose: Event<void> };

  enum QuickPickItemKind {
    Separator = -1,
  }
  enum DebugConfigurationProviderTriggerKind {
    Dynamic = 2,
  }

  class Uri {
    static joinPath(base: Uri, ...names: string[]): Uri;
    fsPath: string;
  }
  class DebugAdapterExecutable {
    constructor(command: string, words: string[], options: { cwd?: string });
  }
  class DebugStackFrame {
    threadId: number;
    frameId: number;
  }

  interface DebugSession {
    type: string;
    workspaceFolder?: WorkspaceFolder;
    customRequest(command: string, details?: object): Promise<Json>;
  }
  interface DebugAdapterDescriptorFactory {
    createDebugAdapterDescriptor(session: DebugSession): DebugAdapterExecutable;
  }
  interface DebugAdapterTrackerFactory {
    createDebugAdapterTracker(): DebugAdapterTracker;
  }
  interface DebugConfigurationProvider {
    provideDebugConfigurations?(): DebugConfiguration[];
    resolveDebugConfiguration?(
      folder: WorkspaceFolder | undefined,
      given: DebugConfiguration,
    ): Result<DebugConfiguration>;
  }
  interface WebviewViewProvider {
    resolveWebviewView(view: WebviewView): void;
  }
  interface Webview {
    html: string;
    cspSource: string;
    options: { enableScripts: boolean; localResourceRoots: Uri[] };
    onDidReceiveMessage: Event<Json>;
    asWebviewUri(file: Uri): Uri;
    postMessage(message: object): void;
  }
  interface QuickPick extends Disposable {
    value: string;
    items: readonly QuickPickItem[];
    selectedItems: readonly QuickPickItem[];
    onDidChangeValue: Event<string>;
    onDidAccept: Event<void>;
    onDidHide: Event<void>;
    show(): void;
  }

  const env: { clipboard: { writeText(text: string): Promise<void> } };
  const commands: {
    registerCommand(name: string, run: (...values: Json[]) => unknown): Disposable;
    executeCommand(name: string, ...values: unknown[]): Promise<unknown>;
  };
  const workspace: {
    workspaceFolders?: readonly WorkspaceFolder[];
    getConfiguration(section: string): { get<T>(key: string, otherwise: T): T };
  };
  const window: {
    createQuickPick(): QuickPick;
    showQuickPick<T extends QuickPickItem>(items: T[], options?: object): Promise<T | undefined>;
    showInputBox(options: { prompt?: string; value?: string; ignoreFocusOut?: boolean }): Promise<string | undefined>;
    showWorkspaceFolderPick(): Promise<WorkspaceFolder | undefined>;
    showTextDocument(file: Uri): Promise<unknown>;
    showErrorMessage(text: string): void;
    showInformationMessage(text: string): void;
    registerWebviewViewProvider(id: string, provider: WebviewViewProvider): Disposable;
  };
  const debug: {
    activeDebugSession?: DebugSession;
    activeStackItem?: DebugStackFrame | { threadId: number };
    activeDebugConsole: { appendLine(text: string): void };
    onDidChangeActiveStackItem: Event<unknown>;
    onDidChangeActiveDebugSession: Event<unknown>;
    registerDebugAdapterDescriptorFactory(type: string, factory: DebugAdapterDescriptorFactory): Disposable;
    registerDebugAdapterTrackerFactory(type: string, factory: DebugAdapterTrackerFactory): Disposable;
    registerDebugConfigurationProvider(
      type: string,
      provider: DebugConfigurationProvider,
      when?: DebugConfigurationProviderTriggerKind,
    ): Disposable;
  };
}
